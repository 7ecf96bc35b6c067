"""Writes a report as JUnit XML. A low score is a failure, and a judgment that could not be made is an error."""

from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from tempfile import TemporaryFile
from typing import NamedTuple

from evenhand.core.figures import format_apart
from evenhand.core.text import counted, printable, shorten
from evenhand.evidence.gating import apply_gate
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.compare.wording import finding_in_words
from evenhand.jobs.evaluation import Evaluation
from evenhand.jobs.optimize.result import Optimization
from evenhand.jobs.run_report.content import Report
from evenhand.jobs.score.checks import Checks
from evenhand.jobs.score.result import Scores
from evenhand.judging.metrics.expectations import is_untested_prohibition
from evenhand.judging.results.scores import ScoredCase
from evenhand.report.sections import Section, Table

_FAULT_BY_GATE_VERDICT = {"regressed": "failure", "inconclusive": "error"}


class _JUnitCase(NamedTuple):
    """One `<testcase>` element. Its `fault` is "failure", "error", or None if it passed."""

    classname: str
    name: str
    fault: str | None
    text: str

    def to_xml(self) -> str:
        if self.fault:
            tag, message = self.fault, _attributes(message=shorten(self.text, 200))
        else:
            tag, message = "system-out", ""
        details = f"<{tag}{message}>{escape(printable(self.text), quote=False)}</{tag}>"
        return f"    <testcase{_attributes(classname=self.classname, name=self.name)}>{details}</testcase>\n"


def to_junit(report: Report) -> Iterator[str]:
    """Yield the report's XML in pieces, as one test suite."""
    sections = [evaluation.section() for evaluation in report.run.evaluations]
    faults = Counter[str | None]()
    with TemporaryFile("w+", encoding="utf-8") as cases_file:  # The counts come first, so the cases wait on disk.
        for case in _all_cases(report, sections):
            faults[case.fault] += 1
            cases_file.write(case.to_xml())
        counts = _attributes(tests=faults.total(), failures=faults["failure"], errors=faults["error"])
        yield '<?xml version="1.0" encoding="utf-8"?>\n<testsuites>\n'
        yield f"  <testsuite{_attributes(name=report.title)}{counts}>\n    <properties>\n"
        for name, value in _properties(report, sections).items():
            yield f"      <property{_attributes(name=name, value=value)} />\n"
        yield "    </properties>\n"
        cases_file.seek(0)
        yield from cases_file
    yield "  </testsuite>\n</testsuites>\n"


def _attributes(**values: object) -> str:
    written = "".join(f' {name}="{escape(printable(str(value)))}"' for name, value in values.items())
    return written.replace("\n", "&#10;").replace("\t", "&#9;")  # Or a parser would read them as spaces.


def _properties(report: Report, sections: Sequence[Section]) -> dict[str, str]:
    """Return the suite's properties: the run's facts and costs, and every figure that has an interval."""
    properties = {"Run": report.run.info.id, "Conclusion": report.headline} | report.facts
    for by in ("purpose", "model"):
        for name, usage in report.run.usage_by(by).items():
            properties[f"Cost of {name}"] = str(usage)
    tables = [block for section in sections for block in section.blocks if isinstance(block, Table) and block.bars]
    for table in tables:
        title = table.caption or table.headers[0]
        for row_name, *cells in table.rows:
            figures = [f"{header} {cell}" for header, cell in zip(table.headers[1:], cells, strict=True)]
            properties[f"{title}: {row_name}"] = ", ".join(figures)
    return properties


def _all_cases(report: Report, sections: Sequence[Section]) -> Iterator[_JUnitCase]:
    """Yield a test case for each check, for each other failed test, for each conclusion, and for the gate."""
    run = report.run
    tests_with_failed_check = set()
    for scored in run.scored_cases():
        if not is_untested_prohibition(scored.case, scored.result):  # The pass rate's case fails for the crash.
            yield _case_for_check(scored)
        if scored.failed and scored.check:
            tests_with_failed_check.add(scored.check.test)
    if not report.has_texts:
        yield from (case for scores in run.scores for case in _cases_for_all_checks(scores))
    if run.suite:
        text = "The test failed outside a check." if report.has_texts else "The test failed."
        for test in run.suite.failures:
            if test not in tests_with_failed_check:
                yield _JUnitCase("pytest", test, fault="failure", text=text)
    for evaluation, section in zip(run.evaluations, sections, strict=True):
        yield from _cases_for_evaluation(evaluation, section.title)
    for baseline in report.baselines:
        section, fault = baseline.section(), _FAULT_BY_GATE_VERDICT.get(baseline.changes.verdict)
        yield _JUnitCase("evenhand", section.title, fault=fault, text=section.headline)
    if report.undecided:
        yield _JUnitCase("evenhand", "The gate was decided", fault="error", text=report.conclusion)
    if run.info.status != "done":
        yield _JUnitCase("evenhand", "The run finished", fault="error", text=report.conclusion)


def _case_for_check(scored: ScoredCase) -> _JUnitCase:
    result = scored.result
    if scored.unscored:
        fault, text = "error", f"Unscored: {result.error}"
    elif result.only_labelled:
        fault, text = None, result.explanation
    else:
        threshold = "" if scored.compared else f" against a threshold of {result.threshold:g}"
        fault = "failure" if scored.failed else None
        score = format_apart(result.score or 0, result.threshold, ".2f") if scored.failed else f"{result.score:.2f}"
        text = f"Scored {score}{threshold}. {result.explanation}"
    return _JUnitCase(result.metric, scored.name, fault=fault, text=text)


def _cases_for_all_checks(scores: Scores) -> Iterator[_JUnitCase]:
    """Yield what stands for the checks in a report that has none. It is red if any of them would be."""
    failed = sum(each.in_mean - each.passed for each in scores.metrics.values())
    if isinstance(scores, Checks):
        failed = scores.states.get("failed", 0)  # One that was only measured cannot fail.
    unscored = scores.asked - scores.scored
    so_far = " so far" if scores.so_far else ""
    of_all = f"of {counted(scores.asked, 'check')}{so_far}"
    yield _JUnitCase("evenhand", "No check failed", "failure" if failed else None, f"{failed:,} {of_all} failed.")
    yield _JUnitCase(
        "evenhand", "Every check was judged", "error" if unscored else None, f"{scores.scored:,} {of_all} were."
    )


def _cases_for_evaluation(evaluation: Evaluation, title: str) -> Iterator[_JUnitCase]:
    # Plain scores need no case of their own, as each of their checks has one.
    is_plain = isinstance(evaluation, Scores) and not (evaluation.corrected or evaluation.gate)
    if not is_plain or (isinstance(evaluation, Scores) and evaluation.fail_under is not None):
        yield _JUnitCase("evenhand", title, fault=_fault_of(evaluation), text=evaluation.conclusion)
    if isinstance(evaluation, TargetComparison):
        for change in evaluation.as_shown([*evaluation.changes, *evaluation.slices]):
            outcome = apply_gate([change], evaluation.max_drop)
            fault = None
            if outcome.failed:
                fault = "failure"
            elif outcome.undecided and evaluation.has_bar:
                fault = "error"
            yield _JUnitCase("compare", change.name, fault=fault, text=finding_in_words(change))


def _fault_of(evaluation: Evaluation) -> str | None:
    # An optimiser's bar is not one that the user set, and a search that finds no gain is no failed test.
    if evaluation.shortfalls and not isinstance(evaluation, Optimization):
        return "failure"
    return None if evaluation.conclusive else "error"
