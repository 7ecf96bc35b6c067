"""The best of several candidates, found by a knockout of pairs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Cost, Planned, total_cost
from evenhand.core.text import counted, listed
from evenhand.data.case import Case, Pair
from evenhand.data.outputs import outputs_by_key
from evenhand.data.values import to_builtin
from evenhand.judging.judges.base import Judge, JudgeLike
from evenhand.judging.judges.recording import record
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.results.pairs import ComparedPair, Winner
from evenhand.llm.gateway import blocking, gather
from evenhand.report.displayable import Displayable

MAX_CANDIDATES = 10_000
# Of three candidates, a bad one can spoil two rounds. After more rounds with no verdict, the judge is at fault.
MAX_FAILED_ROUNDS = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Best(Displayable):
    """The candidate that `best_of` picked, and how the others did.

    A candidate is named by its index in the list, or by its key if the candidates came as a dictionary.
    """

    output: Any
    """The winner, as it was given."""
    index: Any
    """The winner's index or key."""
    ranking: list[Any]
    """The candidates, best first. After the winner the order is only how long each lasted. Blanks are last."""
    tied: list[Any]
    """The candidates that the judge could not tell from the winner. They lost only by coming later."""
    unjudged: dict[Any, str]
    """The candidates that could not be compared with the winner, with the cause. They are not in `ranking`."""
    cost: Cost
    """The dollars spent, or None if the judge's price is unknown."""

    @property
    def conclusion(self) -> str:
        """One or two sentences that name the winner, any ties, and any candidates that were not judged."""
        tie = f", tied with {listed(map(str, self.tied))}" if self.tied else ""
        rest = f" Unscored: {listed(map(str, self.unjudged))}." if self.unjudged else ""
        return f"Candidate {self.index} came first of {len(self.ranking):,}{tie}.{rest}"

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each candidate, with its place or else why it has none."""
        placed = [{"index": index, "place": place, "error": None} for place, index in enumerate(self.ranking, 1)]
        unplaced = [{"index": index, "place": None, "error": cause} for index, cause in self.unjudged.items()]
        return placed + unplaced

    def __bool__(self) -> NoReturn:
        raise TypeError("The result of best_of is neither true nor false. Look at its `index` or its `output`.")

    def __str__(self) -> str:
        return self.conclusion


@check_arguments
async def abest_of(
    prompt: Any,
    candidates: Iterable[Any] | Mapping[Any, Any],
    judge: JudgeLike | None = None,
    *,
    criteria: str | None = None,
    context: Any = None,
    expected: Any = None,
    images: Any = None,
) -> Best:
    """Pick the best of N candidates in about 2(N-1) calls, judging each pair in both orders.

    A candidate that cannot be judged is set aside with a warning. Blanks and copies cost nothing.

    Args:
        prompt: What the candidates answer, as text or a list of messages.
        candidates: A list of outputs, or a dictionary of them. The result names them by index or by key.
        judge: A judge, its name or a function. By default it is the judge in the settings.
        criteria: What makes one answer better, in place of the usual criteria.
        context: What the candidates had to draw on. The judge sees it.
        expected: A reference answer. The judge sees it.
        images: The images that go with the prompt: paths, data URLs, https URLs or bytes.

    Raises:
        JudgeError: If no pair of candidates could be judged.
    """
    chosen_judge = resolve_judge(judge)
    outputs = outputs_by_key(candidates, "candidates")
    if not 0 < len(outputs) <= MAX_CANDIDATES:
        raise InputError(f"best_of takes from 1 to {MAX_CANDIDATES:,} candidates, not {len(outputs):,}.")
    question = Case.of(output="", input=prompt, context=context, expected=expected, images=images)
    question.check_comparable()
    chosen_judge.check(None)

    cases = [replace(question, output=to_builtin(output), model=f"candidate {key}") for key, output in outputs.items()]
    cases = [case.with_images_marked() for case in cases]
    entrants = _Entrants.of(cases)
    for place in entrants.copies:
        chosen_judge.check_images(cases[place])
    if not entrants.copies:
        cause = next(iter(entrants.unreadable.values()), "Every one is blank.")
        raise InputError(f"There is no candidate to pick. {cause}")

    knockout = _Knockout(judge=chosen_judge, cases=cases, criteria=criteria, remaining=list(entrants.copies))
    await knockout.play()
    winner, *undecided = sorted(knockout.remaining, key=lambda place: -knockout.wins[place])
    if undecided and not knockout.wins[winner]:
        raise JudgeError(f"No pair of candidates could be judged. {knockout.last_error}")

    unjudged = dict(entrants.unreadable)
    for place in undecided:
        unjudged |= dict.fromkeys(entrants.copies[place], knockout.errors.get(place, knockout.last_error))
    if unjudged:
        warn_all([f"best_of set aside {counted(len(unjudged), 'candidate')}. {next(iter(unjudged.values()))}"])

    keys = list(outputs)
    ranking = entrants.with_copies([winner, *reversed(knockout.eliminated)]) + entrants.blanks
    return Best(
        output=outputs[keys[winner]],
        index=keys[winner],
        ranking=[keys[place] for place in ranking],
        tied=[keys[place] for place in sorted(entrants.with_copies(knockout.tied_with(winner)))],
        unjudged={keys[place]: cause for place, cause in unjudged.items()},
        cost=total_cost(knockout.costs),
    )


best_of = blocking(abest_of)


@dataclass(frozen=True, kw_only=True)
class _Entrants:
    """The candidates, by their places, sorted into those that need a judge and those that do not."""

    copies: dict[int, list[int]]
    """For the first candidate with each text, all that have that text. Only the first plays."""
    blanks: list[int]
    unreadable: dict[int, str]
    """The candidates that a judge could not read, with the cause."""

    @classmethod
    def of(cls, cases: list[Case]) -> "_Entrants":
        by_text: dict[str, list[int]] = defaultdict(list)
        blanks, unreadable = [], {}
        for place, case in enumerate(cases):
            try:
                case.check_comparable()
            except InputError as error:
                unreadable[place] = str(error)
                continue
            if case.blank:
                blanks.append(place)
            else:
                by_text[case.shown("output")].append(place)
        return cls(copies={places[0]: places for places in by_text.values()}, blanks=blanks, unreadable=unreadable)

    def with_copies(self, places: Iterable[int]) -> list[int]:
        return [copy for place in places for copy in self.copies[place]]


class _Duel(NamedTuple):
    """Two candidates, by their places. The earlier is output a, and goes on after a tie."""

    earlier: int
    later: int


@dataclass(kw_only=True)
class _Knockout:
    """A knockout tournament. A failed match puts nobody out: both go on to other rivals, which shows who caused it."""

    judge: Judge
    cases: list[Case]
    criteria: str | None
    remaining: list[int]
    eliminated: list[int] = field(default_factory=list)
    """In the order in which they went out."""
    wins: Counter[int] = field(default_factory=Counter)
    """How many matches each candidate has come through, counting ties."""
    ties: list[_Duel] = field(default_factory=list)
    failed_against: dict[int, set[int]] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)
    costs: list[Cost] = field(default_factory=list)

    @property
    def last_error(self) -> str:
        return next(reversed(self.errors.values()))

    async def play(self) -> None:
        """Play rounds until one candidate remains, or those that remain cannot be compared."""
        failed_rounds = 0
        while failed_rounds < MAX_FAILED_ROUNDS and (matches := list(self._next_round())):
            leaders = await gather(matches, self._play_match)
            losers = []
            for match, leader in zip(matches, leaders, strict=True):
                if leader is Winner.B:
                    self.wins[match.later] += 1
                    losers.append(match.earlier)
                elif leader is not None:
                    self.wins[match.earlier] += 1
                    losers.append(match.later)
            self.eliminated += reversed(losers)
            self.remaining = sorted(set(self.remaining) - set(losers))
            failed_rounds = 0 if losers else failed_rounds + 1

    def tied_with(self, place: int) -> Iterator[int]:
        """Yield the candidates that went out on a tie with this one, or with one that did."""
        for match in self.ties:
            if match.earlier == place:
                yield match.later
                yield from self.tied_with(match.later)

    def _next_round(self) -> Iterator[_Duel]:
        """Pair first the candidates that have failed least, and then those that have played least."""
        waiting = sorted(self.remaining, key=lambda place: (len(self.failed_against.get(place, ())), self.wins[place]))
        while waiting:
            first = waiting.pop(0)
            tried = self.failed_against.get(first, ())
            rival = next((each for each in waiting if each not in tried), None)
            if rival is not None:
                waiting.remove(rival)
                yield _Duel(earlier=min(first, rival), later=max(first, rival))

    async def _play_match(self, match: _Duel) -> Winner | None:
        """Return the side with the greater share of the win, or None if the judge failed."""
        pair = Pair(self.cases[match.earlier], self.cases[match.later], self.criteria)
        comparison = await self.judge.decide_pair(pair)
        if isinstance(comparison, Planned):
            return Winner.A
        await record(ComparedPair(pair, comparison))
        self.costs.append(comparison.cost)
        if comparison.leader is Winner.TIE:
            self.ties.append(match)
        if comparison.error:
            self.failed_against.setdefault(match.earlier, set()).add(match.later)
            self.failed_against.setdefault(match.later, set()).add(match.earlier)
            self.errors[match.earlier] = self.errors[match.later] = comparison.error
        return comparison.leader
