"""A report as JUnit XML. A low score is a failure; a judgment that could not be made is an error."""

from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from tempfile import TemporaryFile

from evenhand.core.text import printable, shorten
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.compare.wording import finding_in_words
from evenhand.jobs.evaluation import Evaluation
from evenhand.jobs.optimize.result import Optimization
from evenhand.jobs.run_report.content import Report
from evenhand.jobs.score.result import Scores
from evenhand.report.sections import Section, Table

_GATE = {"regressed": "failure", "inconclusive": "error"}


def to_junit(report: Report) -> Iterator[str]:
    sections, faults = [each.section() for each in report.run.evaluations], Counter[str | None]()
    with TemporaryFile("w+", encoding="utf-8") as waiting:  # The counts come first, so the cases wait on disk.
        for group, name, fault, text in _cases(report, sections):
            faults[fault] += 1
            tag, message = (fault, _attributes(message=shorten(text, 200))) if fault else ("system-out", "")
            details = f"<{tag}{message}>{escape(printable(text), quote=False)}</{tag}>"
            waiting.write(f"    <testcase{_attributes(classname=group, name=name)}>{details}</testcase>\n")
        counts = _attributes(tests=faults.total(), failures=faults["failure"], errors=faults["error"])
        yield '<?xml version="1.0" encoding="utf-8"?>\n<testsuites>\n'
        yield f"  <testsuite{_attributes(name=report.title)}{counts}>\n    <properties>\n"
        for name, value in _properties(report, sections).items():
            yield f"      <property{_attributes(name=name, value=value)} />\n"
        yield "    </properties>\n"
        waiting.seek(0)
        yield from waiting
    yield "  </testsuite>\n</testsuites>\n"


def _attributes(**values: object) -> str:
    written = "".join(f' {name}="{escape(printable(str(value)))}"' for name, value in values.items())
    return written.replace("\n", "&#10;").replace("\t", "&#9;")  # Or a parser would read them as spaces.


def _properties(report: Report, sections: Sequence[Section]) -> dict[str, str]:
    facts = {"Run": report.run.info.id, "Conclusion": report.conclusion} | report.facts
    for by in ("purpose", "model"):
        facts |= {f"Cost of {name}": str(usage) for name, usage in report.run.usage_by(by).items()}
    for table in (block for each in sections for block in each.blocks if isinstance(block, Table) and block.bars):
        for name, *cells in table.rows:  # The figures that have intervals: the whole, and each model and slice.
            said = ", ".join(f"{header} {cell}" for header, cell in zip(table.headers[1:], cells, strict=True))
            facts[f"{table.caption or table.headers[0]}: {name}"] = said
    return facts


def _cases(report: Report, sections: Sequence[Section]) -> Iterator[tuple[str, str, str | None, str]]:
    """Each one's class, name, kind of fault and text."""
    explained = set()
    for item in report.run.scored_cases():
        result = item.result
        if item.unscored:
            yield result.metric, item.name, "error", f"Not judged: {result.error}"
        elif result.only_labelled:
            yield result.metric, item.name, None, result.explanation
        else:
            mark = "" if item.compared else f" against a threshold of {result.threshold:g}"
            text = f"Scored {result.score:.2f}{mark}. {result.explanation}"
            yield result.metric, item.name, "failure" if item.failed else None, text
        if item.failed and item.check:
            explained.add(item.check.test)
    for test in report.run.suite.failures if report.run.suite else ():
        if test not in explained:
            yield "pytest", test, "failure", "The test failed outside a check."
    for each, section in zip(report.run.evaluations, sections, strict=True):
        if not isinstance(each, Scores) or each.corrected or each.fail_under is not None:
            yield "evenhand", section.title, _fault_of(each), each.conclusion
        if isinstance(each, TargetComparison):
            for change in (*each.changes, *each.slices):
                yield "compare", change.name, "failure" if change.regressed else None, finding_in_words(change)
    if report.changes:
        yield "evenhand", "Changes from the baseline", _GATE.get(report.changes.verdict), report.changes.conclusion
    if report.run.info.status != "done":
        yield "evenhand", "The run finished", "error", report.conclusion


def _fault_of(evaluation: Evaluation) -> str | None:
    if not evaluation.conclusive:
        return "error"
    # An optimiser's bar is not one that the user set, and a search that finds no gain is no failed test.
    return "failure" if evaluation.passed is False and not isinstance(evaluation, Optimization) else None
