"""GEPA (Agrawal et al. 2025): reflective rewriting, of parents drawn from those that lead on some example."""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np

from evenhand.core.prompts import tagged
from evenhand.jobs.optimize.examples import Example
from evenhand.jobs.optimize.optimizer import Optimizer, Workload
from evenhand.jobs.optimize.prompts import Candidate
from evenhand.jobs.optimize.proposals import (
    ONLY_INSTRUCTION,
    program_sections,
    proposal_request,
    proposal_text,
    trial_section,
)
from evenhand.jobs.optimize.search import DISQUALIFIED, BaseSearch, Search, TrialSpec
from evenhand.jobs.optimize.steps import check_at_least
from evenhand.jobs.optimize.trials import Trial

REFLECT = f"Above are runs of the instruction, with feedback. Work out why each fell short. Then rewrite the \
instruction so that they would not, and keep all that it already gets right. {ONLY_INSTRUCTION}"
TRIALS_PER_EXAMPLE = 8  # This and the next set the size of a search that is given no `max_calls`.
FEWEST_TRIALS = 150
NOISE_FACTOR = math.sqrt(2)  # Only falls are measured, and noise raises as many scores as it lowers.
LEAD_CHECK_INTERVAL = 10  # The number of examples that a child runs between two checks of its lead.

InheritedScores = Mapping[Candidate, Mapping[Example, float]]
"""For each child, the scores that it took from its parent on examples that it had not run."""

Rewrite = Callable[[Candidate, str, list[Trial]], Awaitable[Candidate | None]]
"""A function that makes a child from a parent, the step to rewrite, and trials that fell short."""


@dataclass(frozen=True, slots=True, kw_only=True)
class _CheckedScore:
    """A score that a child inherited, and the one that it got when it ran the example itself."""

    inherited: float
    actual: float

    @property
    def rise(self) -> float:
        return max(0.0, self.actual - self.inherited)

    @property
    def fall(self) -> float:
        return max(0.0, self.inherited - self.actual)


@dataclass
class GEPAOptimizer(Optimizer):
    """An optimiser that rewrites instructions from the judge's reasons, within `max_calls`.

    The paper runs each accepted child on every example. Here a child has its parent's score until that run is needed.

    Args:
        max_calls: A hard limit on all that is sent: the program, the judge, the proposer, retries and the held-out
            check. Without it, the search makes about eight runs for each example and step.
        batch_size: How many runs that fell short the proposer sees for each rewrite.
        proposer: The model that writes candidates. By default it is the one that runs the program.
        seed: Sets the split and the search.
    """

    max_calls: int | None = None
    batch_size: int = 3

    def __post_init__(self) -> None:
        self._check_options(batch_size=1)
        if self.max_calls is not None:
            check_at_least("max_calls", self.max_calls, 1)

    @property
    def call_limit(self) -> int | None:
        return self.max_calls

    def workload(self, examples: int, steps: int) -> Workload:
        trials = self.max_calls or max(FEWEST_TRIALS, TRIALS_PER_EXAMPLE * examples * steps)
        return Workload(trials=trials, proposals=trials // self.batch_size)

    async def explore(self, search: Search) -> None:
        await Evolution(self, search, partial(_reflect, search)).run()


class Evolution:
    """One run of GEPA's loop, with its pool of candidates. `align_judge` also uses it, with its own `rewrite`."""

    def __init__(self, optimizer: GEPAOptimizer, search: BaseSearch, rewrite: Rewrite) -> None:
        self._search = search
        self._rewrite = rewrite
        self._batch_size = optimizer.batch_size
        self._workload = optimizer.workload(len(search.examples), len(search.steps))
        self._pool = [search.start]
        self._inherited: dict[Candidate, dict[Example, float]] = {}
        self._rewrite_counts = Counter[Candidate]()
        self._times_in_batch = Counter[Example]()

    async def run(self) -> None:
        """Rewrite parents until no shortfall or no trial is left, and then set `search.best`."""
        search = self._search
        for _ in range(self._workload.proposals):
            parent = self._draw_parent()
            batch = await self._find_shortfalls(parent)
            if not search.untried_examples(parent) and await search.evaluate([parent]) == [DISQUALIFIED]:
                self._pool.remove(parent)
                continue
            # A child must be run on its batch, and in the end on all the rest.
            if not batch or self._trials_left() < len(search.examples) + 1:
                break
            await self._try_child(parent, batch)
        await self._confirm_winner()

    def _trials_left(self) -> float:
        search = self._search
        return min(search.trials_left(), len(search.examples) + self._workload.trials - search.trials_run)

    def _spare_trials(self) -> float:
        """Return the trials that are left beyond those that it takes to confirm the leader."""
        return self._trials_left() - len(self._search.untried_examples(self._leader()))

    def _leader(self) -> Candidate:
        return choose_finalist(self._search, self._pool, self._inherited)

    def _draw_parent(self) -> Candidate:
        """Draw a candidate from the pool, weighted by the number of examples on which it leads."""
        leads = count_leads([self._search.estimated_scores(candidate) for candidate in self._pool])
        [parent] = self._search.rng.choices([self._pool[index] for index in leads], weights=list(leads.values()))
        return parent

    async def _find_shortfalls(self, parent: Candidate) -> list[Trial]:
        """Return up to a batch of the parent's trials that scored below 1, running examples as needed.

        Examples with a low estimated score tend to come first, unless they have resisted many rewrites.
        """
        search = self._search
        spare = self._spare_trials()
        weights = {
            example: (1.01 - score) / (1 + self._times_in_batch[example])
            for example, score in search.estimated_scores(parent).items()
        }
        waiting = sorted(weights, key=lambda example: search.rng.expovariate(weights[example]))  # A weighted shuffle.
        shortfalls: list[Trial] = []
        while waiting and len(shortfalls) < self._batch_size:
            wanted = self._batch_size - len(shortfalls)
            examples, waiting = waiting[:wanted], waiting[wanted:]
            spare -= len(set(examples) & search.untried_examples(parent))
            if spare < 0:
                break
            trials = await search.run_trials([TrialSpec(parent, example) for example in examples])
            shortfalls += [trial for trial in trials if trial.score is not None and trial.score < 1]
        return shortfalls

    async def _try_child(self, parent: Candidate, batch: list[Trial]) -> None:
        """Rewrite the parent's next step in turn, and add the child to the pool if it beats the parent."""
        search = self._search
        self._times_in_batch.update(trial.example for trial in batch)
        steps_run = [step for step in search.steps if any(step in trial.demos() for trial in batch)]
        steps = steps_run or search.steps
        step = steps[self._rewrite_counts[parent] % len(steps)]
        self._rewrite_counts[parent] += 1
        child = await self._rewrite(parent, step, batch)
        if child is None or child in self._pool:
            return
        self._rewrite_counts[child] = self._rewrite_counts[parent]
        # Where rewrites break more than they mend, as a classifier's may, none is taken on trust.
        rewrites_do_harm = _expected_change(search, parent, self._inherited) < 0
        on_all_examples = rewrites_do_harm and self._spare_trials() >= len(search.examples)
        if await beats_parent(search, child, parent, batch, on_all_examples=on_all_examples):
            search.inherit_scores(child, parent)
            untried = search.untried_examples(child)
            scores = search.estimated_scores(child)
            self._inherited[child] = {example: score for example, score in scores.items() if example in untried}
            self._pool.append(child)

    async def _confirm_winner(self) -> None:
        """Evaluate the leader on all the examples until one keeps its lead, and choose among those so evaluated."""
        search = self._search
        leader = self._leader()
        while leader not in search.full_gains and self._spare_trials() >= 0:
            await search.evaluate([leader])
            leader = self._leader()
        evaluated = [candidate for candidate in self._pool if candidate in search.full_gains]
        search.best = choose_finalist(search, evaluated, inherited={})


async def beats_parent(
    search: BaseSearch, child: Candidate, parent: Candidate, batch: list[Trial], *, on_all_examples: bool
) -> bool:
    """Return whether the child gains on the batch and, if asked, keeps a lead through all the other examples."""
    batch_examples = [trial.example for trial in batch]
    stages = [batch_examples]
    if on_all_examples:
        shuffled = search.sample_examples(len(search.examples))
        rest = [example for example in shuffled if example not in batch_examples]
        stages += [rest[start : start + LEAD_CHECK_INTERVAL] for start in range(0, len(rest), LEAD_CHECK_INTERVAL)]
    parent_scores = search.estimated_scores(parent)
    lead = 0.0
    for examples in stages:
        trials = await search.run_trials([TrialSpec(child, example) for example in examples])
        lead += sum((trial.score or 0) - parent_scores.get(trial.example, 0) for trial in trials)
        if lead < 1e-9:
            return False
    return True


def choose_finalist(search: BaseSearch, pool: Sequence[Candidate], inherited: InheritedScores) -> Candidate:
    """Return the earliest candidate within about one standard error of the best.

    Where scores are noisy, a search that has found the answer goes on to rewrite bad luck, and the luckiest of those
    rewrites would win. The noise is told from where the best fell below a rival, so one that fell nowhere stands.
    """
    falls = [score.fall for score in _checked_scores(search, inherited)]
    # An inherited score is marked down by what such scores have lost, doubled as it may come from an earlier ancestor.
    markdown = 2 * math.fsum(falls) / max(1, len(falls))
    example_count = len(search.estimated_scores(search.start))
    totals = {
        candidate: example_count * search.estimated_gain(candidate) - markdown * len(search.untried_examples(candidate))
        for candidate in pool
    }
    best = max(pool, key=totals.__getitem__)
    best_scores = search.estimated_scores(best)

    def noise(rival: Candidate) -> float:
        leads = (max(0.0, score - best_scores[example]) for example, score in search.estimated_scores(rival).items())
        return math.hypot(*leads)

    return next(rival for rival in pool if totals[rival] >= totals[best] - NOISE_FACTOR * noise(rival))


def count_leads(scores: Sequence[Mapping[Example, float]]) -> Counter[int]:
    """Return, by each candidate's index, the number of examples on which it has the best score.

    A candidate that is nowhere the only best is dropped, the weakest first.
    """
    table = np.array([[row[example] for example in scores[0]] for row in scores])
    is_best = table == table.max(axis=0)
    leaders_per_example = is_best.sum(axis=0)
    for index in np.argsort(table.sum(axis=1), kind="stable"):
        if not (is_best[index] & (leaders_per_example == 1)).any():
            leaders_per_example -= is_best[index]
            is_best[index] = False
    return Counter(np.nonzero(is_best)[0].tolist())


async def _reflect(search: Search, parent: Candidate, step: str, batch: list[Trial]) -> Candidate | None:
    """Have the proposer rewrite one step's instruction from the feedback on a batch."""
    instruction = tagged("instruction", parent[step].instruction)
    sections = [*program_sections(search, step), *map(trial_section, batch), instruction]
    [text] = await search.propose([proposal_request(search, sections, REFLECT)], proposal_text)
    return parent.with_instruction(step, text) if text else None


def _expected_change(search: BaseSearch, parent: Candidate, inherited: InheritedScores) -> float:
    """Return what a child of this parent should gain on an example, from what earlier children won and lost."""
    checked = _checked_scores(search, inherited)
    parent_score = fmean(search.estimated_scores(parent).values())
    share_won = sum(score.rise for score in checked) / (1 + sum(1 - score.inherited for score in checked))
    share_lost = sum(score.fall for score in checked) / (1 + sum(score.inherited for score in checked))
    return share_won * (1 - parent_score) - share_lost * parent_score


def _checked_scores(search: BaseSearch, inherited: InheritedScores) -> list[_CheckedScore]:
    """Return each inherited score whose example the child has since run."""
    checked = []
    for child, inherited_scores in inherited.items():
        scores = search.estimated_scores(child)
        for example in inherited_scores.keys() - search.untried_examples(child):
            checked.append(_CheckedScore(inherited=inherited_scores[example], actual=scores[example]))
    return checked
