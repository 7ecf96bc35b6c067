"""Outputs that exist already: in an earlier run, or in the file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from evenhand.core.errors import InputError, unknown_name
from evenhand.core.text import as_text, listed
from evenhand.data.case import Case
from evenhand.jobs.targets.base import OUTPUTS, Output, Target
from evenhand.judging.results.pairs import ComparedPair
from evenhand.judging.results.scores import ScoredCase
from evenhand.llm.gateway import current_run
from evenhand.store.records import RunStore
from evenhand.store.stored import StoredEvaluation, stored_evaluations

ABSENT = "There is no output for this case."


class Recorded(Target):
    """A question is found by its input, so the file may have been sorted, cut or corrected since."""

    def __init__(self, name: str, outputs: Iterable[Output]) -> None:
        super().__init__(name)
        self._outputs = {key: each for each in outputs for key in _keys(each.question)}

    def find(self, question: Case) -> Output | None:
        found = next((self._outputs[key] for key in _keys(question) if key in self._outputs), None)
        return found and replace(found, question=question, target=self.name)

    async def make(self, question: Case) -> Output:
        return self.find(question) or Output(question, self.name, unscored=ABSENT)


def _keys(question: Case) -> list[tuple[str | None, ...]]:
    """From the closest match to the loosest. Ids come late, because a row with none has its place for one."""
    asked, id = question.prompt.partition("\0")[0], as_text(question.id)
    if not asked:
        return [(None, id)]
    setting = question.shown("system"), question.shown("context")
    return [(asked, *setting, id), (asked, *setting), (asked, id), (asked,)]


class InFile(Target):
    """One model's rows of a file of answers."""

    def __init__(self, name: str, by_prompt: Mapping[str, Mapping[str, Case]]) -> None:
        super().__init__(name)
        self._by_prompt = by_prompt

    async def make(self, question: Case) -> Output:
        if case := self._by_prompt[question.prompt].get(self.name):
            return Output.of(replace(case, id=question.id))
        return Output(question, self.name, unscored=ABSENT)


def outputs_of_run(reference: str) -> list[Output]:
    """`reference` is a run's id, followed by `:NAME` if the run had several targets or models."""
    id, _, wanted = reference.partition(":")
    run = current_run()
    run.journal.wait()
    stored = stored_evaluations(run.records, RunStore(run.records).find(id))
    by_target: defaultdict[str, list[Output]] = defaultdict(list)
    # What targets made comes last, and so replaces the same outputs as they were judged.
    for evaluation in sorted(stored, key=lambda each: each.kind == OUTPUTS):
        for output in _outputs_in(evaluation):
            by_target[output.target].append(output)
    if not by_target:
        raise InputError(f"The run {id} holds no outputs.")
    if wanted and wanted not in by_target:
        raise InputError(f"The run {id}: {unknown_name('target', wanted, by_target)}")
    if not wanted and len(by_target) > 1:
        choices = listed((f"run:{id}:{name}" for name in by_target), 6, 200)
        raise InputError(f"The run {id} holds the outputs of several targets. Choose one of {choices}.")
    return by_target[wanted or next(iter(by_target))]


def _outputs_in(stored: StoredEvaluation) -> Iterator[Output]:
    if stored.kind == OUTPUTS:
        yield from stored.items(Output)
    elif stored.kind in ("scores", "checks"):
        yield from (Output.of(each.case) for each in stored.items(ScoredCase))
    elif stored.kind == "ranking":
        yield from (Output.of(case) for each in stored.items(ComparedPair) for case in (each.pair.a, each.pair.b))
