"""A judge's verdicts on a matchup, and what they are worth in a ranking."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.outcomes import Cost, total_cost
from evenhand.core.pairs import Comparison, Round, Slot, Winner, resolve
from evenhand.ranking.contest import Matchup

_SCORES = {Slot.A: 1.0, Slot.B: 0.0, Slot.TIE: 0.5}
_SLOTS = {score: slot for slot, score in _SCORES.items()}


@dataclass(frozen=True, slots=True)
class GraderResult:
    """The verdict on one order of a pair."""

    score: float | None
    """1.0 when slot A wins, 0.0 for slot B, 0.5 for a tie, and None with an `error`."""
    reason: str = ""
    error: str | None = None
    probability: float | None = None
    """Slot A's chance, from a judge that gives one."""
    cost: Cost = 0.0
    judge: str | None = None
    raw_slots: tuple[Slot, ...] | None = None
    """When `score` is not one judge's own pick: each panel member's, or none for identical outputs."""

    def __post_init__(self) -> None:
        if self.score is not None and self.score not in _SLOTS:
            raise InputError(f"A pairwise score is 1.0, 0.0, 0.5 or None, not {self.score!r}.")

    @classmethod
    def of(cls, look: Round, judge: str) -> "GraderResult":
        score = None if look.slot is None else _SCORES[look.slot]
        return cls(score, look.reason, look.error, look.probability, look.cost, judge)

    @property
    def slot(self) -> Slot | None:
        return None if self.score is None else _SLOTS[self.score]


@dataclass(frozen=True, slots=True)
class JudgedPair:
    matchup: Matchup
    forward: GraderResult
    swapped: GraderResult

    @classmethod
    def of(cls, matchup: Matchup, comparison: Comparison) -> "JudgedPair":
        half = None if comparison.cost is None else comparison.cost / 2
        if comparison.rounds:
            # A cascade's rounds are its deciding judge's, but its cost is everyone's.
            looks = [replace(each, cost=half) if comparison.votes else each for each in comparison.rounds]
            return cls(matchup, *(GraderResult.of(each, comparison.judge) for each in looks))
        # A panel's verdict stands for both orders, and so does the tie of identical outputs.
        share = comparison.winner.share if comparison.winner else None
        raw = list(_raw_slots(comparison))
        both = GraderResult(None, comparison.reason, comparison.error, None, half, comparison.judge)
        forward, swapped = (
            replace(both, score=score, raw_slots=tuple(two[order] for two in raw))
            for order, score in enumerate((share, None if share is None else 1 - share))
        )
        return cls(matchup, forward, swapped)

    @property
    def share(self) -> float | None:
        """Model a's part of the win, or None if either round failed."""
        if self.forward.score is None or self.swapped.score is None:
            return None
        if self.forward.probability is None or self.swapped.probability is None:
            return (self.forward.score + 1 - self.swapped.score) / 2
        lean = self.forward.probability - self.swapped.probability
        return 0.5 if abs(lean) < 1e-9 else float(lean > 0)

    @property
    def error(self) -> str | None:
        return (self.forward.error or self.swapped.error or "no verdict") if self.share is None else None

    @property
    def cost(self) -> Cost:
        return total_cost([self.forward.cost, self.swapped.cost])

    @property
    def raw_slots(self) -> list[tuple[Slot, Slot]]:
        """What each judge picked in the two orders."""
        if self.forward.slot is None or self.swapped.slot is None:
            return []
        if self.forward.raw_slots is None or self.swapped.raw_slots is None:
            return [(self.forward.slot, self.swapped.slot)]
        return list(zip(self.forward.raw_slots, self.swapped.raw_slots, strict=True))

    def preference(self) -> dict[str, str] | None:
        """A training row, if the same output won from both slots."""
        if self.forward.slot is None or self.swapped.slot is None:
            return None
        winner = resolve(self.forward.slot, self.swapped.slot)
        if winner is Winner.TIE:
            return None
        best = self.matchup if winner is Winner.A else self.matchup.swapped()
        return {"prompt": best.prompt, "chosen": best.output_a, "rejected": best.output_b}

    def to_dict(self) -> dict[str, Any]:
        share = self.share
        return asdict(self.matchup) | {
            "winner": None if share is None else "tie" if share == 0.5 else "a" if share > 0.5 else "b",
            "share": share,
            "consistent": None if share is None else not any(_flipped(*two) for two in self.raw_slots),
            "error": self.error,
            "judge": self.forward.judge,
            "cost": self.cost,
            "rounds": [
                Round(each.slot, each.reason, each.error, each.probability).to_dict()
                for each in (self.forward, self.swapped)
            ],
        }


def position_bias(pairs: Iterable[JudgedPair]) -> tuple[float | None, float | None]:
    """The flip rate and the first-slot rate, from the raw rounds of scored pairs."""
    looks = [two for pair in pairs for two in pair.raw_slots]
    wins = [slot for two in looks for slot in two if slot is not Slot.TIE]
    return (
        sum(_flipped(*two) for two in looks) / len(looks) if looks else None,
        wins.count(Slot.A) / len(wins) if wins else None,
    )


def _flipped(forward: Slot, swapped: Slot) -> bool:
    return _SCORES[forward] + _SCORES[swapped] != 1


def _raw_slots(comparison: Comparison) -> Iterator[tuple[Slot, Slot]]:
    match [each.slot for each in comparison.rounds]:
        case [Slot() as forward, Slot() as swapped]:
            yield forward, swapped
        case []:
            for vote in comparison.votes:
                yield from _raw_slots(vote)
