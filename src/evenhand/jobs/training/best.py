"""The best of several candidates, by a knockout of pairs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Cost, Planned, total_cost
from evenhand.core.text import counted, listed
from evenhand.data.case import Case, Pair
from evenhand.judging.judges.base import Judge, JudgeLike
from evenhand.judging.judges.recording import record
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.results.pairs import ComparedPair, Winner
from evenhand.llm.gateway import blocking, gather
from evenhand.report.displayable import Displayable

MAX_CANDIDATES = 10_000
FRUITLESS_ROUNDS = 3  # Of three candidates, a bad one can spoil two rounds. More than that, and the judge is at fault.


@dataclass(frozen=True, slots=True)
class Best(Displayable):
    """What `best_of` found. Candidates are named by their index."""

    output: Any
    """The winner, as it was given."""
    index: int
    ranking: list[int]
    """Best first. After the winner the order is rough: it is how long each lasted. Blanks are last."""
    tied: list[int]
    """Those that the judge could not tell from the winner. They lost only by coming later."""
    unjudged: dict[int, str]
    """Why each could not be compared with the winner. They may be better, and are not in `ranking`."""
    cost: Cost

    @property
    def conclusion(self) -> str:
        tie = f", tied with {listed(map(str, self.tied))}" if self.tied else ""
        rest = f" {listed(map(str, self.unjudged))} could not be judged." if self.unjudged else ""
        return f"Candidate {self.index} came first of {len(self.ranking):,}{tie}.{rest}"

    def to_rows(self) -> list[dict[str, Any]]:
        placed = [{"index": index, "place": place, "error": None} for place, index in enumerate(self.ranking, 1)]
        return [*placed, *({"index": index, "place": None, "error": why} for index, why in self.unjudged.items())]

    def __str__(self) -> str:
        return self.conclusion


@check_arguments
async def abest_of(
    prompt: Any,
    candidates: Iterable[Any],
    judge: JudgeLike | None = None,
    *,
    criteria: str | None = None,
    context: Any = None,
    expected: Any = None,
) -> Best:
    """Pick among N candidates in about 2(N-1) calls, with each pair judged in both orders.

    One that cannot be judged is set aside. Raises `JudgeError` if no pair could be.
    """
    given, asked = list(candidates), Case.of("", prompt, context, expected)
    if not 0 < len(given) <= MAX_CANDIDATES:
        raise InputError(f"best_of takes from 1 to {MAX_CANDIDATES:,} candidates, not {len(given):,}.")
    asked.check_comparable()
    found = resolve_judge(judge)
    found.check(None)

    cases = [replace(asked, output=Case.of(each).output, model=f"candidate {n}") for n, each in enumerate(given)]
    unjudged: dict[int, str] = {}
    alike: dict[str, list[int]] = {}
    for index, case in enumerate(cases):
        try:
            case.check_comparable()
            alike.setdefault("" if case.blank else case.shown("output"), []).append(index)
        except InputError as error:
            unjudged[index] = str(error)
    blanks, copies = alike.pop("", []), {each[0]: each for each in alike.values()}
    if not copies:
        raise InputError(f"There is no candidate to pick. {next(iter(unjudged.values()), 'Every one is blank.')}")

    knockout = _Knockout(found, cases, criteria, list(copies))
    await knockout.play()
    winner, *left = sorted(knockout.standing, key=lambda index: -knockout.survived[index])
    if left and not knockout.survived[winner]:
        raise JudgeError(f"No pair of candidates could be judged. {knockout.error}")
    unjudged |= {copy: knockout.errors.get(index, knockout.error) for index in left for copy in copies[index]}
    if unjudged:
        warn_all([f"best_of set aside {counted(len(unjudged), 'candidate')}. {next(iter(unjudged.values()))}"])
    ranking = [copy for index in (winner, *reversed(knockout.out)) for copy in copies[index]]
    tied = sorted(copy for index in knockout.level_with(winner) for copy in copies[index])
    return Best(given[winner], winner, ranking + blanks, tied, unjudged, total_cost(knockout.costs))


best_of = blocking(abest_of)


@dataclass
class _Knockout:
    """A failed match puts nobody out: both go on to other rivals, which shows whose fault it was."""

    judge: Judge
    cases: list[Case]
    criteria: str | None
    standing: list[int]
    out: list[int] = field(default_factory=list)
    survived: Counter[int] = field(default_factory=Counter)
    ties: list[tuple[int, int]] = field(default_factory=list)
    failed: dict[int, set[int]] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)
    costs: list[Cost] = field(default_factory=list)

    @property
    def error(self) -> str:
        return next(reversed(self.errors.values()))

    async def play(self) -> None:
        fruitless = 0
        while fruitless < FRUITLESS_ROUNDS and (matches := list(self._matches())):
            leaders = await gather(matches, self._leader)
            losers = []
            for (a, b), leader in zip(matches, leaders, strict=True):
                if leader is not None:
                    self.survived[b if leader is Winner.B else a] += 1
                    losers.append(a if leader is Winner.B else b)
            self.out += reversed(losers)
            self.standing = sorted(set(self.standing) - set(losers))
            fruitless = 0 if losers else fruitless + 1

    def level_with(self, index: int) -> Iterator[int]:
        for stayed, went in self.ties:
            if stayed == index:
                yield went
                yield from self.level_with(went)

    def _matches(self) -> Iterator[tuple[int, int]]:
        """Those that have failed least are paired first, and then those that have played least."""
        waiting = sorted(self.standing, key=lambda index: (len(self.failed.get(index, ())), self.survived[index]))
        while waiting:
            first = waiting.pop(0)
            if (rival := next((each for each in waiting if each not in self.failed.get(first, ())), None)) is not None:
                waiting.remove(rival)
                yield min(first, rival), max(first, rival)

    async def _leader(self, match: tuple[int, int]) -> Winner | None:
        a, b = match
        comparison = await self.judge.decide_pair(pair := Pair(self.cases[a], self.cases[b], self.criteria))
        if isinstance(comparison, Planned):
            return Winner.A
        await record(ComparedPair(pair, comparison))
        self.costs.append(comparison.cost)
        if comparison.leader is Winner.TIE:
            self.ties.append(match)
        for one, other in (match, (b, a)) if comparison.error else ():
            self.failed.setdefault(one, set()).add(other)
            self.errors[one] = comparison.error or ""
        return comparison.leader
