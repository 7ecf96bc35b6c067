"""`report --no-texts`, on a run of every kind in which all that is no name or figure holds a marker."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

import pytest

import evenhand
from benchmarks.causes.planted import WORDS, fake_reply
from evenhand.core.settings import load_settings
from evenhand.jobs.run_report import no_texts
from evenhand.jobs.run_report.content import Report
from evenhand.jobs.run_report.formats import FORMATS
from evenhand.jobs.run_report.withholding import Withholder, kept
from evenhand.jobs.score.checks import Checks, SuiteOutcome
from evenhand.jobs.targets.names import named_targets
from evenhand.pytest_plugin.check import Checker
from harness.pictures import picture
from harness.server import Say, agreeable, instance

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")

MARKER = "zqxsecret"
NUMBER = 731_000_000  # Ids and metadata may be numbers.
MARKED = re.compile(rf"{MARKER}|731,?000,?0\d\d|data:image/", re.IGNORECASE)
JUDGE = "gpt-4o-mini"
RUBRIC = evenhand.Rubric(f"Is it {MARKER}?", name="quality")
CHECKLIST = evenhand.Checklist(items=[{"id": "greets", "description": f"Says {MARKER}"}], pass_mark=50)


def judge(call):
    """It quotes the marker in every reason, and in the refusal that it gives to some."""
    if "REFUSED" in call.user:
        return Say(MARKER, finish="refusal")
    if call.section("answer_a") is not None:
        return agreeable(call) | {"reason": MARKER}
    if not call.schema:
        return f"Say {MARKER} {len(call.user)}."
    answer = instance(call.schema, call.section("message") or MARKER)
    return answer | {"score": 1 if "bad" in (call.section("output") or "") else 9} if "score" in answer else answer


def rows(count=12, refused=1, **more):
    return [
        {
            "id": NUMBER + n,
            "input": f"{MARKER} {n}" + " REFUSED" * (n < refused),
            "system": MARKER,
            "context": f"{MARKER} {n}",
            "expected": MARKER,
            "output": f"{MARKER} {n} is {'bad' if n % 3 else 'good'}.",
            "topic": ("billing", "shipping")[n % 2],
            f"{MARKER}_column": MARKER,
            "phone": NUMBER,
            **more,
        }
        for n in range(count)
    ]


def questions(count=12, **more):
    return [{key: value for key, value in row.items() if key != "output"} for row in rows(count, **more)]


def crashes(input):
    if " 5" in input:
        raise ValueError(input)
    return {"output": f"{input} is bad", "trajectory": [{"name": f"{MARKER}_tool", "arguments": {"key": input}}]}


def works(input):
    return {"output": f"{input} is good", "trajectory": []}


def scores():
    tried = [row | {"trial": trial} for trial in (1, 2) for row in rows(image=picture())]
    tried[1] |= {"output": f"{MARKER} is flaky."}
    evenhand.score_file(tried, [RUBRIC, "faithfulness"], JUDGE, by="topic", fail_under=0.99)


def row_checklists():
    criteria = [{"description": f"Has {MARKER}", "tags": [MARKER]}]
    given = questions(refused=0, criteria=criteria)
    evenhand.score_file(given, "checklist", JUDGE, targets={"old": works})
    evenhand.compare_targets(given, {"old": works, "new": crashes}, "checklist", JUDGE)


def comparison():
    evenhand.compare_targets(questions(), {"old": works, "new": crashes}, RUBRIC, JUDGE, by="topic", max_drop=0.1)


def suite(*targets):
    expect = {"contains": f"{MARKER} 3", "never_calls": f"{MARKER}_tool", "rubric": MARKER}
    cases = [{"id": f"{MARKER}{n}", "input": f"{MARKER} {n}", "topic": "billing", "expect": expect} for n in range(8)]
    named = dict.fromkeys(map("v{}".format, range(len(targets))), "app:answer")
    Path("evals.yaml").write_text(json.dumps({"targets": named, "by": ["topic"], "judge": JUDGE, "cases": cases}))
    with pytest.MonkeyPatch.context() as patch:
        in_process = lambda given: named_targets([(name, targets[int(name[1:])]) for name, _ in given])  # noqa: E731
        patch.setattr("evenhand.jobs.suite.parts.named_targets", in_process)
        evenhand.run_suite()


def checks(run, quality="bad"):
    tests = [f"test_app.py::test_it[{MARKER} {n}]" for n in range(8)]
    for test in tests:
        run.enter_test(test)
        with suppress(AssertionError):
            Checker().measure(evenhand.Rubric(f"Is {test} right?"), f"{MARKER} {quality}", input=test, judge=JUDGE)
            Checker().score(RUBRIC, f"{MARKER} {quality}", input=test, metadata={"who": MARKER}, judge=JUDGE)
    failures = tests if quality == "bad" else []
    outcome = SuiteOutcome({"failed": len(failures)}, failures, dict.fromkeys(failures, MARKER), deselected=[MARKER])
    run.record(Checks.kind, shared=True).finish(outcome)


def ranking():
    answers = [row | {"model": f"v{size}", "output": MARKER * size} for row in rows(4) for size in (1, 2, 3)]
    evenhand.rank_models(answers, JUDGE, criteria=MARKER, by="topic")


def grades():
    chats = [
        {
            "id": f"{MARKER}{n}",
            "messages": [{"role": "user", "content": row["input"]}],
            "topic": "billing",
            "who": MARKER,
        }
        for n, row in enumerate(rows(4))
    ]
    evenhand.grade_file(chats, CHECKLIST, JUDGE, by="topic")
    chat = evenhand.Conversation(CHECKLIST, f"{MARKER}2", JUDGE)
    chat.correct("greets", False, MARKER, by=MARKER)


def optimization():
    def reply(text: str) -> str: ...

    reply.__doc__ = MARKER
    optimizer = evenhand.COPROOptimizer(breadth=2, depth=1)
    program = evenhand.optimize(optimizer=optimizer, metric=RUBRIC, model=JUDGE, judge=JUDGE)(reply)
    program.optimize(training_data=[{"input": row["input"], "output": MARKER} for row in rows(refused=0)])


def labelled(count):
    return [row | {"label": n % 2, "note": MARKER} for n, row in enumerate(rows(count))]


def causes():
    failed = evenhand.score_file([row | {"output": f"{MARKER} {WORDS['refuses']}"} for row in rows()], "exact_match")
    reply = lambda messages: json.dumps(fake_reply(messages[0].content, messages[1].content))  # noqa: E731
    evenhand.find_causes(failed, evenhand.testing.ScriptedModel(reply), causes={MARKER: MARKER})


RUNS = {
    "scores": lambda run: scores(),
    "row checklists": lambda run: row_checklists(),
    "checks": checks,
    "targets": lambda run: comparison(),
    "suite": lambda run: suite(crashes),
    "suite of two": lambda run: suite(works, crashes),
    "ranking": lambda run: ranking(),
    "comparisons": lambda run: evenhand.pairwise(MARKER, MARKER, f"{MARKER}!", judge=JUDGE),
    "grades": lambda run: grades(),
    "probe": lambda run: evenhand.probe_judge(rows(10), JUDGE, metric=RUBRIC),
    "optimization": lambda run: optimization(),
    "audit": lambda run: evenhand.audit_judges(labelled(24), [JUDGE, "gpt-4o"], metric=RUBRIC),
    "checklist audit": lambda run: evenhand.audit_checklist(rows(covered=["greets"]), CHECKLIST, JUDGE),
    "alignment": lambda run: evenhand.align_judge(labelled(40), JUDGE, metric=RUBRIC),
    "causes": lambda run: causes(),
}
BEFORE = {"checks": lambda run: checks(run, "good"), "suite": lambda run: suite(works)}


def written(report):
    return {name: "".join(each.write(report)) for name, each in FORMATS.items()}


def is_red(junit):
    suite = ElementTree.fromstring(junit).find("testsuite")
    return suite.get("failures") != "0", suite.get("errors") != "0"


@pytest.mark.parametrize("kind", RUNS)
def test_no_format_has_a_text_and_each_keeps_its_verdict(kind, server, cli):
    server.handler = judge
    if kind in BEFORE:
        with evenhand.run() as run:
            BEFORE[kind](run)
        assert cli("baseline", "save").code == 0
    with evenhand.run(name=MARKER, min_coverage=0.7) as run:
        RUNS[kind](run)
    report = Report.load(load_settings())
    whole, bare = written(report), written(report.without_texts())

    assert MARKED.search(whole["json"] + whole["html"])
    for name, text in bare.items():
        assert not MARKED.search(text), (name, re.findall(rf".{{0,80}}(?:{MARKED.pattern})", text)[:3])
    assert "(withheld 1" not in bare["html"] + bare["markdown"]
    assert is_red(bare["junit"]) == is_red(whole["junit"])
    for was, now in zip(report.run.evaluations, report.without_texts().run.evaluations, strict=True):
        assert (now.passed, now.conclusive, now.coverage) == (was.passed, was.conclusive, was.coverage)
        if now.kind != "withheld" and not getattr(was, "gate", None):
            assert now.conclusion == was.conclusion
    if kind in ("scores", "targets", "suite", "ranking", "grades"):
        assert "billing" in bare["html"] and "billing" in bare["markdown"] and "billing" in bare["json"]
    if kind in BEFORE:
        assert json.loads(bare["json"])["changes"]["verdict"] == "regressed"
    if kind.startswith("suite"):
        assert "Failed: " in bare["markdown"] and "missed on never_calls" in bare["markdown"]


def test_the_command_keeps_the_figures_and_leaves_out_the_files_name(cli, project):
    (project / f"{MARKER}.csv").write_text(f"output,expected,team\n{MARKER},{MARKER},red\n{MARKER},b,blue\n")
    cli("score", f"{MARKER}.csv", "--metric", "exact_match")
    whole, bare = (cli("report", "--by", "team", "--json", *option) for option in ([], ["--no-texts"]))
    assert not MARKED.search(bare.out) and (whole.json["has_texts"], bare.json["has_texts"]) == (True, False)
    for key in ("conclusion", "metrics", "slices", "usage"):
        assert bare.json[key] == whole.json[key]


def test_a_new_field_is_withheld_unless_its_type_is_a_figure():
    @dataclass
    class Part:
        name: str
        share: float

    @dataclass
    class Found:
        name: str
        remark: str
        finding: Literal["better", "worse"]
        ids: list[str | int]
        counts: dict[str, int]
        columns: dict[str, Any]
        parts: list[Part]
        picture: bytes
        cases: Any = field(default=(), metadata={"stored": False})

    marked = [MARKER, NUMBER]
    found = Found(
        "ours", MARKER, "worse", marked, {MARKER: 3}, {"a": marked}, [Part(MARKER, 0.5)], MARKER.encode(), marked
    )
    copy = Withholder().copy(found, kept("name", "parts"))
    assert not MARKED.search(repr(copy))
    assert (copy.name, copy.finding, list(copy.counts.values()), copy.parts[0].share) == ("ours", "worse", [3], 0.5)


def test_a_kind_of_result_that_is_not_listed_shows_nothing_of_its_own(monkeypatch, cli):
    evenhand.score_file([{"output": "a", "expected": "b"}], "exact_match", fail_under=0.5)
    monkeypatch.delitem(no_texts.KEPT, "scores")
    shown = cli("report", "--no-texts").out
    assert "cannot be shown without its texts. It missed its bar." in shown and "exact" not in shown


def test_every_kind_of_result_that_keeps_any_text_has_a_marked_run():
    assert {kind.replace("_", " ") for kind in no_texts.KEPT} <= set(RUNS)


def test_the_note_on_a_sample_is_no_warning(cli):
    evenhand.score_file(rows(), "exact_match", where={"topic": "billing"}, sample=5)
    shown = cli("report", "--no-texts").out
    assert "a sample of" in shown and "warning" not in shown


def test_the_count_of_skipped_blanks_stays(cli):
    rows = [{"output": "", "expected": "a", "note": MARKER}] * 26 + [{"output": "a", "expected": "a"}] * 14
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert MARKER not in cli("score", "rows.jsonl", "--metric", "exact_match", "--blanks", "skip", "--json").out
    shown = " ".join(cli("report", "--no-texts").out.split())
    assert "The figures leave out 26 blank outputs" in shown and "warning" not in shown
    cli("report", "--no-texts", "--output", "report.json")
    saved = Path("report.json").read_text()
    assert '"skipped_blanks": 26' in saved and MARKER not in saved


@pytest.mark.parametrize(
    ("note", "count"),
    [
        (f"Images were omitted from 1,200 rows of {MARKER}.csv.", "Images were omitted from 1,200 rows."),
        (f"Left out 3 pairs for 1 missing answer: {MARKER}", "Left out 3 pairs for 1 missing answer."),
        (f"{MARKER} has no verdict on 2 cases, left out of its figures.", "A judge has no verdict on 2 cases."),
        (f"Left out 3 {MARKER}.", None),
    ],
)
def test_of_a_note_on_what_was_left_out_only_the_count_stays(note, count):
    scores = evenhand.score_file([{"output": "a", "expected": "a"}], "exact_match")
    notes = no_texts._result_without_texts(replace(scores, notes=(note,)), Withholder()).notes
    assert [each for each in notes if "withheld" not in each] == ([count] if count else [])


def test_the_unscored_rows_add_up_whatever_their_causes():
    def broken(output):
        raise ValueError(output)

    scores = evenhand.score_file([{"output": f"text {n // 2}"} for n in range(76)], broken)
    assert scores.metrics["broken"].facts[-1] == ("Unscored", "and 70 more rows of broken")


def test_the_unscored_cases_of_a_comparison_add_up_too():
    def broken(output):
        raise ValueError(output)

    targets = {"old": lambda input: input, "new": lambda input: input}
    result = evenhand.compare_targets([{"input": f"text {n}"} for n in range(10)], targets, broken)
    assert len(result.errors) == 4 and result.errors["Other causes."] == sum(result.errors.values()) * 7 // 10
