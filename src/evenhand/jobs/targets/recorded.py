"""Outputs that exist already: in an earlier run, or in the file."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evenhand.core.errors import InputError, unknown_name
from evenhand.core.selection import Selection
from evenhand.core.text import as_text, fingerprint, listed, shorten
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.evidence.units import without_variant
from evenhand.jobs.targets.activity import ReplayedRun
from evenhand.jobs.targets.base import OUTPUTS, Output, Target
from evenhand.jobs.targets.questions import as_question, trial_order
from evenhand.jobs.targets.sessions import Session
from evenhand.judging.metrics.expectations import Calls, NeverCalls
from evenhand.judging.results.pairs import ComparedPair
from evenhand.judging.results.scores import ScoredCase
from evenhand.llm.gateway import current_run
from evenhand.store.records import RunStore
from evenhand.store.run_files import SUFFIX, RunFile, names_a_file
from evenhand.store.stored import StoredEvaluation, stored_evaluations

ABSENT = "There is no output for this case."
KeyOf = Callable[[Case], Hashable]


class Recorded(Target):
    """The outputs of an earlier run. Each is found by its content, so the file may have been sorted or cut since."""

    def __init__(
        self, name: str, outputs: Iterable[Output], *, samples: Sequence[Selection] = (), run: ReplayedRun | None = None
    ) -> None:
        super().__init__(name)
        self.run = run
        self.drew_afresh = any(each.is_fresh_draw for each in samples)
        self.is_sample = any(each.is_sample for each in samples)
        self._by_input: defaultdict[Hashable, list[Output]] = defaultdict(list)
        self._with_ids: set[Hashable] = set()
        for output in outputs:
            self._by_input[_input_of(output.question)].append(output)
            self._with_ids.add((_input_of(output.question), as_text(output.question.id)))
        self._has_ids = False
        self._source = ""
        self._found: dict[str, Output] = {}

    async def prepare(self, cases: Cases) -> None:
        self._source, self._has_ids = cases.name, "id" in cases.rows.fields

    def likeness(self, case: Case) -> int:
        """Return 2 if the run had a case's input and id, 1 if it had only its input, and otherwise 0."""
        asked = _input_of(as_question(case))
        return (asked in self._by_input) + ((asked, as_text(case.id)) in self._with_ids)

    def trials_of(self, questions: Iterable[Case]) -> dict[str, int]:
        """Return how many outputs it has for each question that the file asks only once, by the question's key."""
        return {self.key(own[0]): len(outputs) for own, outputs in self._matches(questions) if len(own) == 1}

    def expect(self, questions: Iterable[Case]) -> None:
        self._found = {}
        for own, outputs in self._matches(questions):
            if len({as_text(output.question.id) for output in outputs}) > len(own):
                raise InputError(
                    f"{self._source}: {self.name} has more rows that ask {shorten(own[0].shown('input'), 40)!r}, so it "
                    "cannot be told which outputs are meant. Give the rows the ids that the run has."
                )
            in_order = sorted(outputs, key=lambda output: trial_order(output.question))
            self._found |= zip(map(self.key, sorted(own, key=trial_order)), in_order, strict=False)

    def find(self, question: Case) -> Output | None:
        """Return the output that was recorded for one of the expected questions, if there is one."""
        found = self._found.get(self.key(question))
        if found is None:
            return None
        # A conversation's messages no longer show that the agent's own steps were missing or unreadable.
        faults = {
            name: why for name, why in (found.metric_faults or {}).items() if name in (Calls.name, NeverCalls.name)
        }
        return replace(found, question=question, target=self.name, metric_faults=faults or None)

    def had_another_context(self, question: Case) -> bool:
        """Return whether a question's context is not the one in the run's file, and its output brings none."""
        found = self._found.get(self.key(question))
        if found is None or found.context is not None or question.context is None:
            return False
        return found.question.context is not None and found.question.shown("context") != question.shown("context")

    async def make(self, session: Session) -> Output:
        return self.find(session.question) or Output(session.question, self.name, unscored=ABSENT)

    def _matches(self, questions: Iterable[Case]) -> Iterator[tuple[list[Case], list[Output]]]:
        """Yield each case's questions, which are its trials, with the outputs that were recorded for it."""
        by_input: defaultdict[Hashable, list[Case]] = defaultdict(list)
        for question in questions:
            by_input[_input_of(question)].append(question)
        for asked, own in by_input.items():
            outputs = self._by_input.get(asked, [])
            if len(own) == len(outputs) == 1:
                yield own, outputs
            elif outputs:
                yield from self._matches_within(own, outputs)

    def _matches_within(
        self, questions: list[Case], outputs: list[Output]
    ) -> Iterator[tuple[list[Case], list[Output]]]:
        """Match the rows that share an input by their other columns, then by any ids, and never by their order."""
        content = _content_key(questions, [output.question for output in outputs])
        keys: list[KeyOf] = [content]
        if self._has_ids:
            keys = [lambda case: (content(case), as_text(case.id)), content, lambda case: as_text(case.id)]
        for key in keys:
            candidates = defaultdict(list)
            for output in outputs:
                candidates[key(output.question)].append(output)
            matched = defaultdict(list)
            for question in questions:
                if key(question) in candidates:
                    matched[key(question)].append(question)
            yield from ((own, candidates[shared]) for shared, own in matched.items())
            questions = [question for question in questions if key(question) not in matched]
            outputs = [output for output in outputs if key(output.question) not in matched]
        if not questions or not outputs:
            return
        # What is left has been edited since the run. That is safe to match only if it is all one case.
        if len(set(map(content, questions))) > 1 or len({content(output.question) for output in outputs}) > 1:
            remedy = "Their ids are not the run's either. Give them" if self._has_ids else "Add an `id` column with"
            raise InputError(
                f"{self._source}: several rows ask {shorten(questions[0].shown('input'), 40)!r}, and their other "
                f"columns are not as in {self.name}, so it cannot be told which output is whose. {remedy} "
                "the ids that the run has."
            )
        yield questions, outputs


def _input_of(question: Case) -> Hashable:
    return question.prompt.partition("\0")[0]


def _content_key(questions: Sequence[Case], recorded: Sequence[Case]) -> KeyOf:
    """Return a function that gives a case's values in the columns that both the file and the run have."""

    def filled(cases: Sequence[Case]) -> set[str]:
        names = {name for case in cases for name in (*case.metadata, "system", "context", "expected", "prompt_id")}
        return {name for name in names if any(case.column(name) is not None for case in cases)}

    shared = sorted(filled(questions) & filled(recorded))
    if not shared and not _input_of(questions[0]):
        return lambda case: as_text(case.id)
    return lambda case: tuple(map(without_variant(case).shown, shared))


def replayed_by(targets: Sequence[Target]) -> ReplayedRun | None:
    """Return the newest of the runs that some targets replay, unless one of them makes its own outputs."""
    runs = [each.run for each in targets if isinstance(each, Recorded) and each.run]
    return max(runs, key=lambda run: run.started) if len(runs) == len(targets) else None


class InFile(Target):
    """One model's rows of a file of answers."""

    def __init__(self, name: str, by_prompt: Mapping[str, Mapping[str, Case]]) -> None:
        super().__init__(name)
        self._by_prompt = by_prompt

    @property
    def cases(self) -> Iterator[Case]:
        return (by_model[self.name] for by_model in self._by_prompt.values() if self.name in by_model)

    @staticmethod
    def key_of(question: Case) -> str:
        """Return the key of a question's answers in `by_prompt`."""
        return f"{question.id} {question.prompt_and_trial}"

    async def make(self, session: Session) -> Output:
        question = session.question
        if case := self._by_prompt[self.key_of(question)].get(self.name):
            return Output.of(replace(case, id=question.id))
        return Output(question, self.name, unscored=ABSENT)


def recorded_target(name: str, reference: str) -> Recorded:
    """Return a run's outputs. `reference` is its id or file, and then `:NAME` if it had several targets or models."""
    id = _run_in(reference)
    stored = _evaluations_of(id)
    outputs = _outputs_of_run(id, stored, wanted=reference[len(id) + 1 :])
    info = stored[0].run
    return Recorded(name, outputs, samples=_samples_in(stored), run=ReplayedRun(info.id, info.started))


def _outputs_of_run(id: str, stored: Sequence[StoredEvaluation], wanted: str) -> list[Output]:
    made: defaultdict[str, dict[Hashable, Output]] = defaultdict(dict)
    judged: defaultdict[str, dict[Hashable, Output]] = defaultdict(dict)
    answers: defaultdict[tuple[str, Hashable], defaultdict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for job, evaluation in enumerate(stored):
        for test, output in _outputs_in(evaluation):
            answers[output.target, _case_of(output.question)][job].add(fingerprint(as_text(output.value or "")))
            # An output is stored once for each metric or pair. A check has no id, so its text must tell it apart.
            question = output.question
            key = (question.id, question.prompt_and_trial, test and (test, as_text(output.value)))
            (made if evaluation.kind == OUTPUTS else judged)[output.target][key] = output
    by_target = {target: list(outputs.values()) for target, outputs in (judged | made).items()}
    if not by_target:
        raise InputError(f"The run {id} holds no outputs.")
    if wanted and wanted not in by_target:
        raise InputError(f"The run {id}: {unknown_name('target', wanted, by_target)}")
    if not wanted and len(by_target) > 1:
        choices = listed((f"run:{id}:{name}" for name in by_target), 6, 200)
        raise InputError(f"The run {id} holds the outputs of several targets. Choose one of {choices}.")
    chosen = wanted or next(iter(by_target))
    for (target, _), by_job in answers.items():
        if target == chosen and len({frozenset(texts) for texts in by_job.values()}) > 1:
            raise InputError(
                f"The run {id} holds several jobs whose outputs differ for the same cases under one name, so it cannot "
                "be told which are meant. Give each job a run of its own, or each target its own name."
            )
    return by_target[chosen]


@dataclass(frozen=True, slots=True)
class _AnySummary:
    selection: Selection | None = None


def _samples_in(stored: Sequence[StoredEvaluation]) -> list[Selection]:
    """Return the samples that a run's jobs drew."""
    summaries = (each.summary(_AnySummary) for each in stored if each.kind != OUTPUTS)
    return [each.selection for each in summaries if each and each.selection and each.selection.units is not None]


def run_files(references: Iterable[str]) -> list[Path]:
    """Return the exported runs that any of some targets or sources name as run:FILE."""
    runs = (_run_in(each.removeprefix("run:")) for each in references if each.startswith("run:"))
    return [Path(run) for run in runs if names_a_file(run)]


def _run_in(reference: str) -> str:
    """Return the id or the path that a reference starts with. Both a path and a target's name may have colons."""
    parts = reference.split(":")
    starts = (":".join(parts[:count]) for count in range(1, len(parts) + 1))
    return next((start for start in starts if start.endswith(SUFFIX) or os.path.isfile(start)), parts[0])  # noqa: PTH113


def _evaluations_of(id: str) -> list[StoredEvaluation]:
    if names_a_file(id):
        file = RunFile(id)
        with file.refusing_damage():
            return stored_evaluations(file, RunStore(file).find(file.run))
    run = current_run()
    run.journal.wait()
    return stored_evaluations(run.records, RunStore(run.records).find(id))


def _case_of(question: Case) -> Hashable:
    """Return what says that two jobs were asked the same thing, whatever they retrieved and however they sorted it."""
    asked = _input_of(question)
    return asked, question.key("expected"), question.id if question.has_own_id or not asked else None


def _outputs_in(stored: StoredEvaluation) -> Iterator[tuple[str | None, Output]]:
    """Yield an evaluation's outputs, each with the test that judged it, if one did."""
    if stored.kind == OUTPUTS:
        yield from ((None, output) for output in stored.items(Output))
    elif stored.kind in ("scores", "checks"):
        for item in stored.items(ScoredCase):
            yield item.check.test if item.check else None, Output.of(item.case)
    elif stored.kind == "ranking":
        for compared in stored.items(ComparedPair):
            yield from ((None, Output.of(case)) for case in (compared.pair.a, compared.pair.b))
