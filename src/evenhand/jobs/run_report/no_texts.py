"""Makes a run into one that holds only figures and names, for `report --no-texts`.

The texts are taken out of the results before any section or format sees them, so no block can show one. `KEPT` is
the whole list of what stays: a field that is not in it is withheld, and so is all of a kind of result that is not.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from evenhand.core.text import counted
from evenhand.core.usage import Account, Usage
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.evaluation import Evaluation
from evenhand.jobs.run_report.baselines import ReportedChanges
from evenhand.jobs.run_report.counts import count_in
from evenhand.jobs.run_report.withholding import PLACEHOLDER, Kept, Withholder, kept
from evenhand.jobs.score.result import Scores
from evenhand.jobs.stored_runs import StoredRun
from evenhand.jobs.suite_gate import NEWLY_FAILING, SuiteGate, after_a_failure
from evenhand.report.sections import Block, Bullets, Facts, Listing, Section, Table, Verbatim

NOTICE = "This report leaves out the cases' texts, ids and metadata, and all reasons."
OTHER_PURPOSE = "(other)"

_UNITS = kept("by")
_CHANGE = kept("column", "value", "target", "metric")
_METRIC = kept("metric", "judge", "units_by", classes=kept("counts", "confusion"))
_GATE = kept("name", "targets", "by")
_SCORES = kept(
    "targets",
    metrics=_METRIC,
    models=_METRIC,
    slices=kept("column", "value", figures=kept(metrics=_METRIC, models=_METRIC)),
    corrected=kept("models", "chosen_by"),
    gate=_GATE,
)
_RANKING = kept(
    *("conclusion", "judge", "models", "best_model", "worst_model", "rankings", "ratings", "rank_ranges"),
    *("win_rates", "win_matrix", "pair_counts", "length_control", "corrected", "adaptive", "blanks"),
    units=_UNITS,
)
_GRADES = kept("conclusion", items=kept("item"))
_SETUP = kept("judges", "name")
_AUDIT = kept(
    raters=kept("judges", "thresholds"),  # The raters' own names are people's, so they are withheld.
    differences=kept("judge", "rival", "column", "value"),
    slices=kept("column", "value", figures=kept("judges", "in_common")),
    units=_UNITS,
)
_BASELINE = kept(metrics=_CHANGE, slices=_CHANGE, units=_UNITS)

KEPT: dict[str, Kept] = {
    "scores": _SCORES,
    "checks": {**_SCORES, **kept("states", suite=kept("counts", "by"))},
    "targets": kept(
        "conclusion",
        "judge",
        changes=_CHANGE,
        slices=_CHANGE,
        trials=_CHANGE,
        targets=kept("scores", "trials"),
        corrected=kept("chosen_by", changes=_CHANGE, slices=_CHANGE),
        gate=_GATE,
        units=_UNITS,
    ),
    "ranking": {**_RANKING, **kept(slices=kept("column", "value", figures=_RANKING))},
    "grades": {**_GRADES, **kept(slices=kept("column", "value", figures=_GRADES))},
    "probe": kept("judge", "probes", units=_UNITS),
    "optimization": kept(
        "name",
        "optimizer",
        "model",
        "metric",
        "judge",
        "doubts",
        steps=kept("step"),
        metrics=kept("metric"),
        units=_UNITS,
    ),
    "alignment": kept("base", units=_UNITS),
    "audit": kept(
        judges=kept("confusion"),
        in_common=kept("confusion"),
        agreement=kept("kappas"),
        recommended=_SETUP,
        rejected=_SETUP,
        candidates=_SETUP,
        # A checklist's audit withholds the parts on which a judge is worse, as they may be its items.
        **{**_AUDIT, "raters": kept("thresholds", judges=kept("worse_on"))},
    ),
    "checklist audit": kept(judges=kept("judge"), in_common=kept("judge"), **_AUDIT),
}
"""By the kind of result, the fields whose text is kept.

Each must hold only names that the user chose for a metric, a judge, a model, a slice or the like, or else a sentence
that is made of such names and of figures.
"""

_PLAIN_WORD = re.compile(r"[\w.-]+", re.ASCII)
_PLACEHOLDERS = re.compile(rf"\(?{PLACEHOLDER.pattern}((, | and | ){PLACEHOLDER.pattern})*( and [\d,]+ more)?\)?")


@dataclass(frozen=True, repr=False, kw_only=True)
class WithheldResult(Evaluation):
    """What stands for a kind of result that is not in `KEPT`: only whether it was conclusive, and whether it passed."""

    coverage: float | None = 0.0
    conclusive: bool = False
    had_bar: bool = False
    fell_short: bool = False

    kind = "withheld"
    case_type = object
    instead_of_truth = "Check `.conclusive`."

    @classmethod
    def of(cls, result: Evaluation) -> "WithheldResult":
        return cls(
            coverage=result.coverage,
            conclusive=result.conclusive,
            had_bar=result.has_bar,
            fell_short=bool(result.shortfalls),
            usage=result.usage,
        )

    @property
    def conclusion(self) -> str:
        doubts = [] if self.conclusive else ["It is inconclusive."]
        return " ".join(["This result cannot be shown without its texts.", *self.shortfalls, *doubts])

    @property
    def has_bar(self) -> bool:
        return self.had_bar

    @property
    def shortfalls(self) -> list[str]:
        return ["It missed its bar."] if self.fell_short else []

    def without_figures(self) -> Self:
        return self

    def to_rows(self) -> list[dict[str, Any]]:
        return []

    def section(self) -> Section:
        return Section("Withheld", self.conclusion)


def without_texts(run: StoredRun, baselines: Sequence[ReportedChanges]) -> tuple[StoredRun, list[ReportedChanges]]:
    """Return a run and its changes with no cases, images or title, and with only the texts that `KEPT` lists."""
    withholder = Withholder(_aliases_of_rubrics(run, baselines))
    info = replace(withholder.copy(run.info, kept("id", "kind", "status")), title="")
    evaluations = [_result_without_texts(each, withholder) for each in run.evaluations]
    changes = [withholder.copy(each, kept("suite", changes=_BASELINE, own_changes=_BASELINE)) for each in baselines]
    spending = defaultdict[Account, Usage](Usage)
    for account, usage in run.spending.items():  # A call's purpose may be the words of one case's rubric.
        spending[Account(account.model, withholder.shown.get(account.purpose, OTHER_PURPOSE))] += usage
    return StoredRun(info, evaluations, dict(spending)), changes


def _aliases_of_rubrics(run: StoredRun, baselines: Sequence[ReportedChanges]) -> dict[str, str]:
    """Number the metrics of single checks whose names are no plain word.

    A rubric with no name goes by its first words, and a test may write those for its own case.
    """
    if run.checks is None:
        return {}
    all_changes = [changes for each in baselines for changes in (each.changes, each.own_changes) if changes]
    in_baseline = [change.metric for each in all_changes for change in each.metrics if change.measure == "metric"]
    names = [name for name in dict.fromkeys([*run.checks.metrics, *in_baseline]) if not _PLAIN_WORD.fullmatch(name)]
    return {name: f"metric {number}" for number, name in enumerate(names, 1)}


def _result_without_texts(result: Evaluation, withholder: Withholder) -> Evaluation:
    if result.kind not in KEPT:
        return WithheldResult.of(result)
    if result.selection:  # Its note is no warning, and the report's headline has its counts.
        result = replace(result, notes=tuple(note for note in result.notes if note != str(result.selection)))
    copy = withholder.copy(result, KEPT[result.kind])
    if any(counts := [count_in(note) for note in result.notes]):
        copy = replace(copy, notes=tuple(count or note for count, note in zip(counts, copy.notes, strict=True)))
    if isinstance(copy, Scores) and copy.gate:
        return replace(copy, gate=_reworded(copy.gate))
    if isinstance(copy, TargetComparison) and isinstance(result, TargetComparison):
        return _comparison_without_texts(result, replace(copy, sliced_later=result.sliced_later))
    return copy


def _reworded(gate: SuiteGate) -> SuiteGate:
    """Return a gate with sentences in place of those that were withheld, as they may name cases."""
    parts = gate.missed or ["one of its parts"] * len(gate.shortfalls)
    return replace(
        gate,
        shortfalls=[
            "It is worse than the baseline." if part == "the baseline" else f"The gate was missed on {part}."
            for part in dict.fromkeys(parts)
        ],
        doubts=["Inconclusive: a part of the gate is neither met nor missed."] if gate.doubts else [],
        changes=None,
    )


def _comparison_without_texts(whole: TargetComparison, copy: TargetComparison) -> TargetComparison:
    """A suite's comparison has its gate's sentences around its own conclusion."""
    if whole.gate is None or copy.gate is None:
        return copy
    gate = _reworded(copy.gate)
    own = whole.conclusion.removeprefix("Failed: ")
    as_told = after_a_failure if whole.shortfalls else str
    for sentence in sorted([*whole.gate.shortfalls, *map(as_told, whole.gate.doubts)], key=len, reverse=True):
        own = own.replace(sentence, "", 1) if sentence in own else ""
    failures = ["Failed:", *gate.shortfalls] if gate.shortfalls else []
    sentences = [*failures, own.strip(), *map(as_told, gate.doubts)]
    return replace(copy, gate=gate, conclusion=" ".join(filter(None, sentences)))


def tidied(section: Section) -> Section:
    """Return a section without the blocks that have little left but placeholders. It is safe either way."""
    notes = []
    if withheld := sum(bool(PLACEHOLDER.search(note)) for note in section.notes):
        notes.append(f"The job gave {counted(withheld, 'warning')}, which only the full report has.")
    notes += [note for note in section.notes if not PLACEHOLDER.search(note)]
    counts = [(each.caption, each.count) for each in section.filled if isinstance(each, Bullets)]
    blocks = [*_tidied_blocks(section), Facts(counts)]
    return replace(section, headline=tidied_text(section.headline), blocks=blocks, notes=notes)


def tidied_text(text: str) -> str:
    """Return a text with one word in place of each series of placeholders."""
    return _PLACEHOLDERS.sub("(withheld)", text)


def _tidied_fact(label: str, text: str) -> str:
    """Of a list of cases, each with its own details, only the count is worth keeping."""
    return text.partition(": ")[0] if label == NEWLY_FAILING else tidied_text(text)


def _tidied_blocks(section: Section) -> Iterator[Block]:
    for block in section.filled:
        match block:
            case Listing() | Verbatim() | Bullets():
                continue
            case Table() if any(PLACEHOLDER.search(str(cell)) for row in block.rows for cell in row):
                continue
            case Facts():
                facts = [(label, _tidied_fact(label, text)) for label, text in block.rows]
                yield Facts([(label, text) for label, text in facts if text != "(withheld)"])
            case _:
                yield block
