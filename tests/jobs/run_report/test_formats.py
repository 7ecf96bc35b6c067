import io
import re
import tracemalloc
from contextlib import redirect_stdout
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import evenhand
from evenhand.cli.app import main
from evenhand.report import markdown
from evenhand.report.sections import Document, Section, Table


def test_every_kind_of_run_reports_in_every_text_format(cli, any_run, server):
    data = cli("report", "--format", "json").json
    assert data["conclusion"]
    assert data["coverage"] > 0.95
    assert sum(each["spent"] for each in data["cost"]["by_model"].values()) == data["usage"]["spent"] > 0

    tokens = MarkdownIt("commonmark").enable("table").parse(cli("report").out)
    inline = {child.type for token in tokens for child in token.children or ()}
    assert inline <= {"text", "strong_open", "strong_close"}
    assert not [token for token in tokens if token.type.startswith("html")]

    suite = ElementTree.fromstring(cli("report", "--format", "junit").out).find("testsuite")
    assert int(suite.get("tests")) == len(suite.findall("testcase")) > 0


def test_junit_tells_a_low_score_from_no_score(cli, record):
    record("scores")
    suite = ElementTree.fromstring(cli("report", "--format", "junit").out).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["60", "1", "1"]


def test_markdown_keeps_a_reason_in_its_cell_and_to_its_size(cli, record, monkeypatch):
    record("scores")
    assert "&lt;/td&gt; | *a* [b](c) @\u200bd =1" in MarkdownIt("commonmark").enable("table").render(cli("report").out)
    monkeypatch.setattr(markdown, "MAX_BYTES", 500)
    short = cli("report").out
    assert len(short) < 600
    assert "left out" in short


def test_markdown_pings_nobody_and_links_no_issue():
    text = markdown.to_markdown(Document("", "Ask @ada or @org/team about #12, a/b#3 and GH-4.", {}, [], ""))
    assert not re.search(r"@\w|#\d|GH-\d", MarkdownIt().render(text))


def test_a_long_report_fits_a_comment_and_keeps_every_section():
    sections = [Section(f"Part {n}", blocks=[Table("", ["Text"], [["é" * 300]] * 200)]) for n in range(8)]
    text = markdown.to_markdown(Document("Title", "Headline", {}, sections, "Run 1"))
    assert len(text) < 65_536 and text.count("### Part") == text.count("More are in") == 8 and text.endswith("Run 1\n")


def test_a_run_is_found_by_its_id(cli, record):
    assert "No run is recorded" in cli("report").err
    record("ranking")
    record("scores")
    newest, oldest = cli("runs", "--json").json["runs"]
    assert (newest["kind"], cli("report", oldest["id"], "--json").json["run"]["kind"]) == ("score", "rank")
    assert cli("report", "nonsense").code == 2


def test_a_deleted_conversation_is_in_no_later_report(cli, record):
    record("grades")
    cli("forget", "needle")
    assert [each["id"] for each in cli("report", "--json").json["conversations"]] == ["hay"]


@pytest.mark.parametrize("format", ["markdown", "html", "json", "junit"])
def test_a_report_holds_few_of_its_cases_at_once(cli, monkeypatch, format):
    monkeypatch.setattr("evenhand.report.html.MAX_LIST_BYTES", 100_000)
    monkeypatch.setattr("evenhand.store.stored.PAGE", 5)
    with evenhand.run():
        evenhand.score_file(({"output": text, "expected": text} for text in long_texts()), "exact_match")
        for text in long_texts():
            evenhand.score("exact_match", text, expected=text)
    cli("baseline", "save")
    cli("report", "--format", format, "--output", "report")  # So that what it imports is not counted.
    tracemalloc.start()
    ran = cli("report", "--format", format, "--output", "report")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ran.code == 0 and peak < sum(map(len, long_texts()))  # A quarter of all that was judged.


def long_texts():
    return (f"{number} " + "x" * 40_000 for number in range(100))


def test_each_evaluation_shows_its_own_scores_from_the_baseline(cli):
    for outputs in ("xy", "yx"):
        with evenhand.run():
            for id, output in zip(("first", "second"), outputs, strict=True):
                evenhand.score_file([{"id": id, "output": output, "expected": "x"}], "exact_match")
        if outputs == "xy":
            cli("baseline", "save")
    page = cli("report", "--format", "html").out
    assert re.findall(r"<div>(first|second) .*?was ([\d.]+)", page, re.DOTALL) == [
        ("first", "1.00"),
        ("second", "0.00"),
    ]


def test_rows_that_do_not_fit_are_counted_and_are_not_the_failures(cli, record, monkeypatch):
    record("scores")
    monkeypatch.setattr("evenhand.report.html.MAX_LIST_BYTES", 20_000)
    page = cli("report", "--format", "html").out
    assert "60 scores are left out" in page
    assert "Failed (1)" in page


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_results_show_as_tables_and_convert_to_data_frames(project, library):
    (project / "rows.csv").write_text("output,expected\n<b>One,Two\nTwo,Two\n")
    scores = evenhand.score_file("rows.csv", "exact_match")
    assert "&lt;b&gt;One" in scores._repr_html_()
    assert list(pytest.importorskip(library).DataFrame(scores.to_rows())["score"]) == [0, 1]


def test_a_report_can_be_captured_as_text(monkeypatch):
    evenhand.score_file([{"output": "é", "expected": "é"}], "exact_match")
    monkeypatch.setattr("sys.argv", ["evenhand", "report"])
    with redirect_stdout(io.StringIO()) as captured, pytest.raises(SystemExit) as stop:
        main()
    assert not stop.value.code and "averages 1.00" in captured.getvalue()


def test_a_grade_that_was_corrected_since_is_given_with_a_warning(cli, record):
    record("grades")
    run = evenhand.load_run().id
    assert cli("report", "--json").json["changed_since"] == []
    assert cli("correct", "hay", "greets", "--not-covered", "--reason", "It does not.").code == 0
    for format in ("html", "markdown", "json", "junit"):
        assert "1 grade changed after this run" in cli("report", run, "--format", format).out
    needle, hay = cli("report", run, "--json").json["conversations"]
    assert "now" not in needle and (hay["total"], hay["now"]["total"], hay["now"]["revision"]) == (100, 0, 2)


def test_a_comparison_says_how_many_cases_were_compared(cli):
    def judged(output):
        return {"yes": 1.0, "no": 0.0}[output]

    rows = [{"input": f"Q{n}", "model": model, "output": "yes" if n < 6 else "?"} for n in range(30) for model in "ab"]
    evenhand.compare_targets(rows, None, judged)
    assert "b against a, on 6 of 30 cases:" in cli("report").out


def test_a_probe_and_an_optimiser_say_what_to_do_next(cli, record, server):
    record("optimization")
    assert "Next: Keep the starting prompt." in cli("report").out
    server.handler = lambda call: {"reason": "Longer is better.", "score": min(10, len(call.section("output")) // 30)}
    with evenhand.run():
        rows = [{"input": f"Q{n}", "output": f"Answer {n}. " * 9} for n in range(10)]
        assert "padding" in evenhand.probe_judge(rows, "gpt-4o-mini", metric="answer_relevance").failed
    assert "Next: Say in the rubric or criteria that length earns nothing." in cli("report").out
