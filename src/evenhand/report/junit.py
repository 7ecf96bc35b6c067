"""A report as JUnit XML. A low score is a failure; a judgment that could not be made is an error."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evenhand.core.text import printable, shorten
from evenhand.report.content import Report
from evenhand.report.stored import failed

_GATE = {"regressed": "failure", "inconclusive": "error", "no regression": None}


def to_junit(report: Report) -> str:
    suite = Element("testsuite", name=printable(report.title))
    properties = SubElement(suite, "properties")
    facts = {"Run": report.run.info.id, "Conclusion": report.conclusion} | report.facts
    for by in ("purpose", "model"):
        facts |= {f"Cost of {name}": str(usage) for name, usage in report.run.usage_by(by).items()}
    for name, value in facts.items():
        SubElement(properties, "property", name=printable(name), value=printable(value))

    def case(group: str, name: str, fault: str | None, text: str) -> None:
        element = SubElement(suite, "testcase", classname=printable(group), name=printable(name))
        details = SubElement(element, fault or "system-out")
        details.text = printable(text)
        if fault:
            details.set("message", shorten(details.text, 200))

    for check in report.run.checks:
        if check["error"]:
            case(check["metric"], check["name"], "error", f"Not judged: {check['error']}")
        else:
            mark = "" if check["threshold"] is None else f" against a threshold of {check['threshold']:g}"
            text = f"Scored {check['score']:.2f}{mark}. {check['reason']}"
            case(check["metric"], check["name"], "failure" if failed(check) else None, text)
    explained = {check.get("test") for check in report.run.checks if failed(check)}
    for test in (test for entry in report.run.of("tests") for test in entry["failures"] if test not in explained):
        case("pytest", test, "failure", "The test failed outside a check.")
    for section in report.sections:
        if entry := section.entry:
            short = entry.get("inconclusive") or entry.get("coverage", 1) < report.run.info.min_coverage - 1e-9
            case("evenhand", section.title, "error" if short else None, section.conclusion)
    if report.changes:
        case("evenhand", "Changes from the baseline", _GATE[report.changes.verdict], report.changes.conclusion)
    if report.run.info.status != "done":
        case("evenhand", "The run finished", "error", report.conclusion)

    for attribute, path in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(attribute, str(len(suite.findall(path))))
    root = Element("testsuites")
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
