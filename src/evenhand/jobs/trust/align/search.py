"""The optimisers' search, turned on a judge: its prompt is guidelines and examples, and its score is agreement."""

from contextlib import suppress
from inspect import Signature

from evenhand.core.defaults import Stage
from evenhand.core.prompts import tagged
from evenhand.core.text import as_json
from evenhand.data.case import Case
from evenhand.jobs.optimize.demos import draw
from evenhand.jobs.optimize.examples import Example
from evenhand.jobs.optimize.gepa import GEPAOptimizer, outruns
from evenhand.jobs.optimize.prompts import Candidate, Demo, Prompt
from evenhand.jobs.optimize.proposals import abridged, proposal_text, request
from evenhand.jobs.optimize.search import UNFIT, BaseSearch, Reserve, Workload
from evenhand.jobs.optimize.trials import Trial
from evenhand.jobs.trust.align.fitting import WORTH_KEEPING, choose
from evenhand.jobs.trust.align.labels import Label
from evenhand.jobs.trust.align.question import CLOSE_ENOUGH, SHOWN, Task
from evenhand.judging.judges.aligned import Adjustments, LabelledExample
from evenhand.judging.judges.base import Judge
from evenhand.llm.gateway import Model

STEP = "judge"
EXAMPLES, MISTAKES_AMONG_THEM = 6, 4
OTHER_NOTES = 15
PATIENCE = 10  # Rewrites in a row that may come to nothing.
GEPA = GEPAOptimizer(batch_size=5)
WRITE = """\
Above are the criteria of a judge, cases on which it disagreed with the people who labelled them, and the guidelines \
that it has so far. Take the people as right. From their labels and notes, work out what they care about that the \
judge misses. Then rewrite the guidelines so that it would agree with them, and keep those that still hold. The judge \
will see the criteria but not these cases or notes, so state general rules, and what each means for the verdict. Say \
nothing of the format of its reply. Reply with the guidelines alone, in at most 300 words."""


def workload(labels: int, up_to: Stage) -> Workload:
    """Beyond judging each label once. GEPA's share includes the trial of the examples."""
    if up_to != "guidelines":
        return Workload(labels * (up_to == "examples"), 0)
    load = GEPA.workload(labels, 1)
    return load._replace(trials=load.trials + labels)


class _OutOfIdeas(Exception):
    """Some labels are slips that no guideline can match, so disagreements seldom run out."""


class JudgeSearch(BaseSearch):
    nothing_scored = "The judge gave no verdict on any label."

    def __init__(
        self, task: Task, judge: Judge, labels: list[Label], proposer: Model | None, reserve: Reserve, seed: int
    ) -> None:
        # An example's key is its group, so a case is never shown an example that shares its prompt.
        self.labels = {Example(each.id, str(each.group), Signature().bind(), Case(), None): each for each in labels}
        super().__init__(Candidate(((STEP, Prompt("")),)), proposer, list(self.labels), reserve, seed)
        self.task, self.judge = task, judge
        self._fruitless = 0

    async def attempt(self, candidate: Candidate, example: Example, sample: int) -> Trial:
        label = self.labels[example]
        said = await self.task.ask(self.judge, self._learnt(candidate.without(example.key)), label, sample)
        if said.value is None:
            return Trial(example, [], said.reason, output=said)
        gap = abs(said.value - label.value)
        disagrees = gap > CLOSE_ENOUGH and said.evidence is not None  # No guideline could change a blank's score.
        return Trial(example, [], said.reason, (1 - gap * disagrees,), output=said)

    async def explore(self, up_to: Stage) -> None:
        """The cheap things first. It ends as soon as no disagreement is left."""
        await self.begin()
        if up_to == "calibration" or self._agrees():
            return
        demos = self._examples()
        [gain] = await self.gains([self.start.with_demos(demos)])
        if up_to == "examples" or self._agrees():
            return
        with suppress(_OutOfIdeas):
            await GEPA.evolve(self, self._rewritten)
        guided = [each for each in self.proven if each[STEP].instruction]
        if guided and gain > 0 and not self._agrees():
            await self.gains([max(guided, key=self.promise).with_demos(demos)])

    def choice(self) -> tuple[Adjustments, float]:
        """Of the candidates that were tried on every label, the best once calibrated, and its agreement."""
        whole = [each for each, gain in self.proven.items() if gain != UNFIT]
        whole.sort(key=lambda each: len(self._learnt(each).guidance))
        said = ({trial.example: trial.output for trial in self.seen(each)} for each in whole)
        in_order = ([each[example] for example in self.examples] for each in said)
        return choose(self.task, list(self.labels.values()), zip(map(self._learnt, whole), in_order, strict=True))

    def _agrees(self) -> bool:
        return self.choice()[1] > 1 - WORTH_KEEPING

    def _learnt(self, candidate: Candidate) -> Adjustments:
        prompt = candidate[STEP]
        examples = tuple(LabelledExample(demo.input, demo.output) for demo in prompt.demos)
        return Adjustments(self.task.nothing_learnt.threshold, guidelines=prompt.instruction, examples=examples)

    def _examples(self) -> dict[str, list[Demo]]:
        """Mostly the judge's mistakes, and of every label in turn."""
        worked = [
            (trial.score, {STEP: Demo(self.task.shown(label.item), self.task.worded(label.value), trial.example.key)})
            for trial in self.seen(self.start)
            if trial.output.evidence is not None and (label := self.labels[trial.example])
        ]
        mistakes = draw([each for score, each in worked if score != 1], MISTAKES_AMONG_THEM, self.rng)
        chosen = draw([each for _, each in worked], EXAMPLES, self.rng, mistakes)
        return {STEP: [each[STEP] for each in self.rng.sample(chosen, len(chosen))]}

    async def _rewritten(self, parent: Candidate, step: str, batch: list[Trial]) -> Candidate | None:
        if self._fruitless == PATIENCE:
            raise _OutOfIdeas
        self._fruitless += 1
        sections = [
            tagged("criteria", self.task.description),
            *map(self._disagreement, batch),
            *self._other_notes(batch),
            tagged("instruction", parent[step].instruction or "There are no guidelines yet."),
        ]
        [text] = await self.propose([request(self, sections, WRITE)], proposal_text)
        child = parent.with_instruction(step, text) if text else None
        # A stricter rule mends any batch of wrong passes, so a child must be ahead on all the labels.
        if not child or child in self.proven or not await outruns(self, child, parent, batch, everywhere=True):
            return None
        if await self.gains([child]) == [UNFIT]:
            return None
        self._fruitless = 0
        return child

    def _other_notes(self, batch: list[Trial]) -> list[str]:
        """People state a rule once, and seldom on the few cases that are in a batch."""
        shown = {self.labels[trial.example].note for trial in batch}
        noted = list({each.note: each for each in self.labels.values() if each.note not in {"", *shown}}.values())
        lines = [
            f"{as_json(abridged(each.note, SHOWN // 4))}, with the verdict: {self.task.worded(each.value)}"
            for each in self.rng.sample(noted, min(OTHER_NOTES, len(noted)))
        ]
        return [tagged("feedback", "\n".join(["Their notes on other cases:", *lines]))] if lines else []

    def _disagreement(self, trial: Trial) -> str:
        label, worded = self.labels[trial.example], self.task.worded
        lines = [
            f"The judge's verdict: {worded(trial.output.value)}. Its reason: {as_json(abridged(trial.reason, SHOWN))}",
            f"The people's verdict: {worded(label.value)}.",
            *([f"Their note: {as_json(abridged(label.note, SHOWN))}"] if label.note else []),
        ]
        return f"{tagged('example', self.task.shown(label.item))}\n{tagged('feedback', chr(10).join(lines))}"
