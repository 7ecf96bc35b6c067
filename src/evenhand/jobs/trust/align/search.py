"""The search for a judge's guidelines and examples. It is the optimisers' search, with agreement as the score."""

from contextlib import suppress
from dataclasses import replace
from inspect import Signature

from evenhand.core.defaults import Stage
from evenhand.core.prompts import tagged
from evenhand.core.text import as_json
from evenhand.data.case import Case
from evenhand.jobs.optimize.demos import draw_demos
from evenhand.jobs.optimize.examples import Example
from evenhand.jobs.optimize.gepa import Evolution, GEPAOptimizer, beats_parent
from evenhand.jobs.optimize.optimizer import Workload
from evenhand.jobs.optimize.prompts import Candidate, Demo, Prompt
from evenhand.jobs.optimize.proposals import abridged, proposal_request, proposal_text
from evenhand.jobs.optimize.search import DISQUALIFIED, BaseSearch, Reserve
from evenhand.jobs.optimize.trials import Trial
from evenhand.jobs.trust.align.fitting import WORTH_KEEPING, ChosenAdjustments, TriedAdjustments, choose_adjustments
from evenhand.jobs.trust.align.labels import Label
from evenhand.jobs.trust.align.question import CHARACTERS_SHOWN, AlignmentTask
from evenhand.jobs.trust.whole_cases import CLOSE_ENOUGH
from evenhand.judging.judges.aligned import Adjustments, LabelledExample
from evenhand.judging.judges.base import Judge
from evenhand.llm.gateway import Model

STEP = "judge"
EXAMPLES_SHOWN = 6  # The labelled examples in an aligned judge's prompt.
MISTAKES_SHOWN = 4  # How many of those are drawn first, from the judge's mistakes.
OTHER_NOTES_SHOWN = 15
PATIENCE = 10  # Rewrites in a row that may come to nothing.
GEPA = GEPAOptimizer(batch_size=5)
WRITE = """\
Above are the criteria of a judge, cases on which it disagreed with the people who labelled them, and the guidelines \
that it has so far. Take the people as right. From their labels and notes, work out what they care about that the \
judge misses. Then rewrite the guidelines so that it would agree with them, and keep those that still hold. The judge \
will see the criteria but not these cases or notes, so state general rules, and what each means for the verdict. Say \
nothing of the format of its reply. Reply with the guidelines alone, in at most 300 words."""


def search_workload(labels: int, up_to: Stage) -> Workload:
    """Return the most that the search can need, beyond judging each label once."""
    if up_to == "calibration":
        return Workload(trials=0, proposals=0)
    if up_to == "examples":
        return Workload(trials=labels, proposals=0)
    # GEPA's share includes the trial of the examples. The best guidelines are then tried with them once more.
    gepa = GEPA.workload(labels, steps=1)
    return replace(gepa, trials=gepa.trials + labels)


class _OutOfPatience(Exception):
    """Too many rewrites in a row came to nothing.

    Some labels are slips that no guideline can match, so the search cannot wait for disagreements to run out.
    """


class JudgeSearch(BaseSearch):
    """A search for the guidelines and examples that make a judge agree with the training labels.

    The judge is a program of one step, whose instruction is the guidelines and whose demos are the examples. The
    `output` of a trial is a `CaseVerdict`.
    """

    nothing_scored = "The judge gave no verdict on any label."

    def __init__(
        self,
        *,
        task: AlignmentTask,
        judge: Judge,
        labels: list[Label],
        proposer: Model | None,
        reserve: Reserve,
        seed: int,
    ) -> None:
        self.labels = {_example_for(label): label for label in labels}
        super().__init__(Candidate(((STEP, Prompt("")),)), proposer, list(self.labels), reserve, seed)
        self.task = task
        self.judge = judge
        self._fruitless_rewrites = 0

    async def run_trial(self, candidate: Candidate, example: Example, sample: int) -> Trial:
        label = self.labels[example]
        adjustments = self._adjustments_of(candidate.without_demos_from(example.key))
        verdict = await self.task.ask(self.judge, adjustments, label, sample)
        if verdict.value is None:
            return Trial(example, trace=[], reason=verdict.reason, output=verdict)
        gap = abs(verdict.value - label.value)
        # No guideline could change the score of a case that no judge was asked about, such as a blank.
        disagrees = gap > CLOSE_ENOUGH and verdict.calibration_input is not None
        score = 1 - gap if disagrees else 1.0
        return Trial(example, trace=[], reason=verdict.reason, scores=(score,), output=verdict)

    async def explore(self, up_to: Stage) -> None:
        """Try a calibration, then examples, then guidelines, and stop as soon as no disagreement is left."""
        await self.score_start()
        if up_to == "calibration" or self._agrees():
            return
        demos = {STEP: self._choose_demos()}
        [demos_gain] = await self.evaluate([self.start.with_demos(demos)])
        if up_to == "examples" or self._agrees():
            return
        with suppress(_OutOfPatience):
            await Evolution(GEPA, self, self._rewrite_guidelines).run()
        with_guidelines = [candidate for candidate in self.full_gains if candidate[STEP].instruction]
        if with_guidelines and demos_gain > 0 and not self._agrees():
            best_guidelines = max(with_guidelines, key=self.estimated_gain)
            await self.evaluate([best_guidelines.with_demos(demos)])

    def choose(self) -> ChosenAdjustments:
        """Return the best, once calibrated, of the candidates that were tried on every label."""
        options = []
        for candidate, gain in self.full_gains.items():
            if gain == DISQUALIFIED:
                continue
            verdict_of = {trial.example: trial.output for trial in self.trials_of(candidate)}
            verdicts = [verdict_of[example] for example in self.examples]
            options.append(TriedAdjustments(adjustments=self._adjustments_of(candidate), verdicts=verdicts))
        options.sort(key=lambda option: len(option.adjustments.guidance))  # The simplest comes first.
        return choose_adjustments(self.task, list(self.labels.values()), options)

    def _agrees(self) -> bool:
        return self.choose().agreement > 1 - WORTH_KEEPING

    def _adjustments_of(self, candidate: Candidate) -> Adjustments:
        prompt = candidate[STEP]
        examples = tuple(LabelledExample(demo.input, demo.output) for demo in prompt.demos)
        return Adjustments(self.task.no_adjustments.threshold, guidelines=prompt.instruction, examples=examples)

    def _choose_demos(self) -> list[Demo]:
        """Choose the examples to show the judge: mostly its own mistakes, and with each kind of label in turn."""
        judged, mistakes = [], []
        for trial in self.trials_of(self.start):
            if trial.output.calibration_input is None:
                continue
            label = self.labels[trial.example]
            case, verdict = self.task.describe_case(label.item), self.task.describe_value(label.value)
            worked = {STEP: Demo(input=case, output=verdict, source=trial.example.key)}
            judged.append(worked)
            if trial.score != 1:
                mistakes.append(worked)
        chosen = draw_demos(mistakes, MISTAKES_SHOWN, self.rng)
        chosen = draw_demos(judged, EXAMPLES_SHOWN, self.rng, chosen)
        return [worked[STEP] for worked in self.rng.sample(chosen, len(chosen))]

    async def _rewrite_guidelines(self, parent: Candidate, step: str, batch: list[Trial]) -> Candidate | None:
        """Have the proposer rewrite the guidelines, and return the child if it beats its parent on all the labels."""
        if self._fruitless_rewrites == PATIENCE:
            raise _OutOfPatience
        self._fruitless_rewrites += 1
        sections = [
            tagged("criteria", self.task.description),
            *map(self._disagreement_section, batch),
            *self._other_notes_sections(batch),
            tagged("instruction", parent[step].instruction or "There are no guidelines yet."),
        ]
        [text] = await self.propose([proposal_request(self, sections, WRITE)], proposal_text)
        if not text:
            return None
        child = parent.with_instruction(step, text)
        if child in self.full_gains:
            return None
        # A stricter rule mends any batch of wrong passes, so a child must be ahead on all the labels.
        if not await beats_parent(self, child, parent, batch, on_all_examples=True):
            return None
        if await self.evaluate([child]) == [DISQUALIFIED]:
            return None
        self._fruitless_rewrites = 0
        return child

    def _other_notes_sections(self, batch: list[Trial]) -> list[str]:
        """Return a section with a sample of the notes on other cases, if there are any.

        People state a rule once, and seldom on the few cases that are in a batch.
        """
        notes_in_batch = {self.labels[trial.example].note for trial in batch}
        by_note = {
            label.note: label for label in self.labels.values() if label.note and label.note not in notes_in_batch
        }
        if not by_note:
            return []
        lines = ["Their notes on other cases:"]
        for label in self.rng.sample(list(by_note.values()), min(OTHER_NOTES_SHOWN, len(by_note))):
            note = _quoted(label.note, CHARACTERS_SHOWN // 4)
            lines.append(f"{note}, with the verdict: {self.task.describe_value(label.value)}")
        return [tagged("feedback", "\n".join(lines))]

    def _disagreement_section(self, trial: Trial) -> str:
        label = self.labels[trial.example]
        lines = [
            f"The judge's verdict: {self.task.describe_value(trial.output.value)}. Its reason: {_quoted(trial.reason)}",
            f"The people's verdict: {self.task.describe_value(label.value)}.",
        ]
        if label.note:
            lines.append(f"Their note: {_quoted(label.note)}")
        return tagged("example", self.task.describe_case(label.item)) + "\n" + tagged("feedback", "\n".join(lines))


def _example_for(label: Label) -> Example:
    """Return the example that stands for a label in the search.

    Its key is the label's unit, so a case is never shown a demo that shares its prompt.
    """
    return Example(location=label.id, key=str(label.unit), bound=Signature().bind(), case=Case(), step_input=None)


def _quoted(text: str, limit: int = CHARACTERS_SHOWN) -> str:
    return as_json(abridged(text, limit))
