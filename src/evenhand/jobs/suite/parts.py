"""Making a suite's targets and metrics from what its file says. Each error names the line."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path

from evenhand.core.errors import InputError, unknown_name
from evenhand.jobs.suite.cases import SuiteCase
from evenhand.jobs.suite.conversations import ConversingTarget
from evenhand.jobs.suite.document import SuiteDocument
from evenhand.jobs.suite.mistakes import located
from evenhand.jobs.suite.model import MetricEntry, SuiteFile, TargetEntry
from evenhand.jobs.targets.base import Target
from evenhand.jobs.targets.functions.folders import PythonTarget
from evenhand.jobs.targets.functions.importing import file_in, import_reference
from evenhand.jobs.targets.models import ModelTarget
from evenhand.jobs.targets.names import TargetLike, named_targets
from evenhand.jobs.targets.recorded import Recorded
from evenhand.jobs.targets.services.description import HttpTarget, HttpTargetError, is_url
from evenhand.judging.checklists.checklist import Checklist
from evenhand.judging.judges.base import JudgeLike
from evenhand.judging.judges.registry import resolve_judge, resolve_model
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.computed import FunctionMetric
from evenhand.judging.metrics.expectations import EXPECTATIONS, PASS_RATE, CallExpectation, CaseRubric, PassRate
from evenhand.judging.metrics.registry import MetricLike, resolve_metric
from evenhand.judging.metrics.rubric import Rubric
from evenhand.llm.gateway import Model, current_run


def suite_targets(
    suite: SuiteFile, document: SuiteDocument, cases: Sequence[SuiteCase], judge: JudgeLike | None
) -> list[Target]:
    """Return the suite's targets, ready for any conversations. None has been imported or called yet."""
    targets = []
    for name in _reference_first(suite, document):
        try:
            targets += named_targets([(name, _described(suite.targets[name], document.path.parent))])
        except InputError as error:
            key = error.key if isinstance(error, HttpTargetError) else ""
            raise InputError(f"{document.place('targets', name, key)}: {error}") from None
    _check_calls_can_be_seen(targets, cases)
    if not any(case.is_conversation for case in cases):
        return targets
    models = _user_models(cases, judge)
    # An earlier run's outputs are whole conversations already.
    return [target if isinstance(target, Recorded) else ConversingTarget(target, models) for target in targets]


def _reference_first(suite: SuiteFile, document: SuiteDocument) -> list[str]:
    against = suite.gate.against
    with located(document.place("gate", "against")):
        if against is not None and against not in suite.targets:
            raise InputError(f"`against`: {unknown_name('target', against, suite.targets)}")
        if against is not None and len(suite.targets) == 1:
            raise InputError("`against` names the only target, which leaves none to gate. Add another, or delete it.")
    return sorted(suite.targets, key=lambda name: name != against)


def suite_metrics(suite: SuiteFile, document: SuiteDocument, cases: Sequence[SuiteCase]) -> list[Metric]:
    """Return the pass rate, the expectations that any case has, and the metrics for every case."""
    used = {name for case in cases for name in case.expectations}
    metrics: list[Metric] = [PassRate(), *(each for each in EXPECTATIONS if each.name in used)]
    for index, entry in enumerate(suite.metrics):
        with located(document.place("metrics", index)):
            metric = _metric(entry, document.path.parent)
            if any(metric.name == other.name for other in metrics):
                taken = "the suite's own pass rate" if metric.name == PASS_RATE else "another metric or an expectation"
                raise InputError(f"{metric.name!r} is also the name of {taken}. Give this one another `name`.")
        metrics.append(metric)
    return metrics


def notes_on_unread(cases: Sequence[SuiteCase], metrics: Sequence[Metric]) -> list[str]:
    """Return a warning for each column of right answers that the cases have and that nothing checks."""
    read = {
        name for each in metrics for name in (each.parameters if isinstance(each, FunctionMetric) else each.columns)
    }
    if any(isinstance(each, Rubric | CaseRubric) for each in metrics):
        read.add("expected")  # A rubric's judge is shown the reference.
    notes = []
    for column, expectation in (("expected", "equals"), ("expected_tools", "calls")):
        first = next((case for case in cases if getattr(case.entry, column, None) is not None), None)
        if first and column not in read:
            notes.append(
                f"{first.place}: no metric needs `{column}`, so it may go unchecked. "
                f"Add one that does to `metrics`, or use `{expectation}` inside `expect`."
            )
    return notes


def notes_on_lost_turns(suite: SuiteFile, document: SuiteDocument, cases: Sequence[SuiteCase]) -> list[str]:
    """Return a warning for each service that is not told of a conversation's earlier turns. Cookies may tell it."""
    if not any(case.entry.user or len(case.entry.turns or ()) > 1 for case in cases):
        return []
    return [
        f"{document.place('targets', name, 'body')}: {name} is sent neither {{session}} nor {{messages}}, so it "
        "cannot hold a conversation, unless by cookies. Add one to its `body`."
        for name, entry in suite.targets.items()
        if entry.body is not None
        and not any(slot in str([entry.url, entry.headers, entry.body]) for slot in ("{session}", "{messages}"))
    ]


def _described(entry: TargetEntry, folder: Path) -> TargetLike:
    if entry.url:
        return HttpTarget(**entry.model_dump(exclude_unset=True))
    if entry.model:
        return ModelTarget(entry.model, entry.system)
    assert entry.target is not None
    reference = _from_folder(entry.target, folder)
    return PythonTarget(reference, folder / entry.folder) if entry.folder else reference


def _from_folder(reference: str, folder: Path) -> str:
    """Return a reference to a function with its file's path taken from the suite's folder."""
    if is_url(reference) or file_in(reference) is None:
        return reference
    path, _, function = reference.rpartition(":")
    if not (folder / path).is_file():
        raise InputError(f"there is no file {folder / path}. Paths start from the suite's folder.")
    return f"{folder / path}:{function}"


def _metric(entry: MetricEntry, folder: Path) -> Metric:
    given: MetricLike
    if entry.rubric:
        given = Rubric(entry.rubric)
    elif entry.checklist:
        given = Checklist.load(folder / entry.checklist)
    elif entry.name and ":" in entry.name:
        given = import_reference(_from_folder(entry.name, folder), "metric")
    else:
        given = entry.name or ""
    metric = copy(resolve_metric(given, current_run().settings.prompts))  # A built-in one is shared.
    if entry.name and (entry.rubric or entry.checklist):
        metric.name = entry.name
    if entry.threshold is not None:
        metric.threshold = entry.threshold
    if entry.judge:
        resolve_judge(entry.judge)  # Now, so that an error has its line.
        metric.own_judge = entry.judge
    return metric


def _check_calls_can_be_seen(targets: Sequence[Target], cases: Sequence[SuiteCase]) -> None:
    blind = next((target for target in targets if not target.may_return("trajectory")), None)
    of_calls = [each.name for each in EXPECTATIONS if isinstance(each, CallExpectation)]
    for case in cases:
        if blind and (names := [name for name in of_calls if name in case.expectations]):
            raise InputError(
                f"{case.place}: `{names[0]}` cannot be checked, as the target {blind.name} gives no trajectory. "
                "For a service, say where that is with `trajectory`. If `output` finds messages, give the same path."
            )


def _user_models(cases: Sequence[SuiteCase], judge: JudgeLike | None) -> dict[str | None, Model]:
    models: dict[str | None, Model] = {}
    for case in cases:
        user = case.entry.user
        if user and user.model not in models:
            with located(f"{case.place}: the `user` needs a `model`, which is the judge unless it names one"):
                models[user.model] = resolve_model(user.model or judge)
                models[user.model].check()
    return models
