"""A report as JUnit XML. A low score is a failure; a judgment that could not be made is an error."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evenhand.comparing.result import TargetComparison
from evenhand.comparing.wording import finding_in_words
from evenhand.core.text import printable, shorten
from evenhand.display.sections import Table
from evenhand.report.content import Report
from evenhand.scoring.scores import Scores

_GATE = {"regressed": "failure", "inconclusive": "error"}


def to_junit(report: Report) -> str:
    suite = Element("testsuite", name=printable(report.title))
    properties = SubElement(suite, "properties")
    facts = {"Run": report.run.info.id, "Conclusion": report.conclusion} | report.facts
    for by in ("purpose", "model"):
        facts |= {f"Cost of {name}": str(usage) for name, usage in report.run.usage_by(by).items()}
    sections = [each.section() for each in report.run.evaluations]
    for table in (block for each in sections for block in each.blocks if isinstance(block, Table) and block.bars):
        for name, *cells in table.rows:  # The figures that have intervals: the whole, and each model and slice.
            said = ", ".join(f"{header} {cell}" for header, cell in zip(table.headers[1:], cells, strict=True))
            facts[f"{table.caption or table.headers[0]}: {name}"] = said
    for name, value in facts.items():
        SubElement(properties, "property", name=printable(name), value=printable(value))

    def case(group: str, name: str, fault: str | None, text: str) -> None:
        element = SubElement(suite, "testcase", classname=printable(group), name=printable(name))
        details = SubElement(element, fault or "system-out")
        details.text = printable(text)
        if fault:
            details.set("message", shorten(details.text, 200))

    explained = set()
    for item in report.run.scored_cases():
        result = item.result
        if item.unscored:
            case(result.metric, item.name, "error", f"Not judged: {result.error}")
        elif result.only_labelled:
            case(result.metric, item.name, None, result.explanation)
        else:
            mark = "" if item.compared else f" against a threshold of {result.threshold:g}"
            case(
                result.metric,
                item.name,
                "failure" if item.failed else None,
                f"Scored {result.score:.2f}{mark}. {result.explanation}",
            )
        if item.failed and item.check:
            explained.add(item.check.test)
    checks = report.run.checks
    for test in checks.suite.failures if checks and checks.suite else ():
        if test not in explained:
            case("pytest", test, "failure", "The test failed outside a check.")
    for each, section in zip(report.run.evaluations, sections, strict=True):
        if not isinstance(each, Scores) or each.corrected:
            case("evenhand", section.title, None if each.conclusive else "error", each.conclusion)
        if isinstance(each, TargetComparison):
            for change in (*each.changes, *each.slices):
                case("compare", change.name, "failure" if change.regressed else None, finding_in_words(change))
    if report.changes:
        case("evenhand", "Changes from the baseline", _GATE.get(report.changes.verdict), report.changes.conclusion)
    if report.run.info.status != "done":
        case("evenhand", "The run finished", "error", report.conclusion)

    for attribute, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(attribute, str(len(suite.findall(path))))
    root = Element("testsuites")
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
