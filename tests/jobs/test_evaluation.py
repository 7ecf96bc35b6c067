"""Every job's result has one shape, as the job returns it and as it is read back."""

import asyncio
import inspect
import json
import os
import pickle
import re
import warnings
from dataclasses import fields
from typing import Unpack, get_args, get_origin

import pytest

import evenhand
from evenhand import Checklist, Classifier, Evaluation, InputError, Rubric, Usage
from evenhand.core.settings import load_settings
from evenhand.judging.results.scores import ScoredCase
from evenhand.llm.gateway import Run
from evenhand.llm.gateway.current import enter_run
from evenhand.llm.gateway.estimate import Estimate
from evenhand.testing import ScriptedJudge
from harness.server import agreeable, error
from tests.support.released import restore, sample

JUDGE = "gpt-4o-mini"
RIGHT = Rubric("Is it right?")
CHECKLIST = Checklist.from_dict({"items": [{"id": "day", "description": "Gives a day"}]})
OUTPUTS = [
    {
        "id": n,
        "input": f"When does order {n} come?",
        "output": f"It comes on day {n}.",
        "label": n % 2,
        "covered": "day",
    }
    for n in range(20)
]
ANSWERS = [{"prompt": f"Question {n}", "v1": "No.", "v2": f"It comes on day {n}."} for n in range(3)]
VOTES = [{"model_a": "v1", "model_b": "v2", "winner": "b"}] * 8
TALKS = [{"id": f"c{n}", "messages": [{"role": "user", "content": f"It comes on day {n}."}]} for n in range(3)]


@evenhand.optimize(optimizer=evenhand.COPROOptimizer(breadth=2, depth=1), metric=RIGHT, model=JUDGE, judge=JUDGE)
def reply(text: str) -> str:
    """Reply."""
    return text


def rank_in_steps():
    return asyncio.run(evenhand.evaluate_task("When?", {"v1": "No.", "v2": "On Friday."}, model=JUDGE))["pairwise"]


# Each job, with how many cases it judges and whether it passes.
def failing_scores():
    rows = [evenhand.Case(output="No.", id=n, input=f"Question {n}", expected="Yes.") for n in range(3)]
    result = evenhand.score("exact_match", "No.", expected="Yes.")
    return evenhand.Scores(cases=[ScoredCase(case, result) for case in rows])


JOBS = {
    "score": (lambda: evenhand.score_file(OUTPUTS[:3], RIGHT, JUDGE), 3, None),
    "score, met": (lambda: evenhand.score_file(OUTPUTS[:3], RIGHT, JUDGE, fail_under=0.8), 3, True),
    "score, missed": (lambda: evenhand.score_file(OUTPUTS[:3], RIGHT, JUDGE, fail_under=0.9), 3, False),
    "compare": (lambda: evenhand.compare_targets(ANSWERS, judge=JUDGE), 3, None),
    "compare, met": (lambda: evenhand.compare_targets(ANSWERS, judge=JUDGE, fail_on_regression=True), 3, True),
    "rank": (lambda: evenhand.rank_models(ANSWERS, JUDGE), 3, None),
    "rank in steps": (rank_in_steps, 1, None),
    "rank votes": (lambda: evenhand.rank_votes(VOTES), 0, None),
    "grade": (lambda: evenhand.grade_file(TALKS, CHECKLIST, JUDGE), 3, None),
    "audit": (lambda: evenhand.audit_judges(OUTPUTS[:4], JUDGE, metric=RIGHT), 4, None),
    "audit a checklist": (lambda: evenhand.audit_checklist(OUTPUTS[:3], CHECKLIST, JUDGE), 3, None),
    "align": (lambda: evenhand.align_judge(OUTPUTS, JUDGE, metric=RIGHT, up_to="calibration", quiet=True), 10, None),
    "probe": (lambda: evenhand.probe_judge(OUTPUTS, JUDGE, metric=RIGHT, n=10, probes="padding"), 10, None),
    "probe, missed": (
        lambda: evenhand.probe_judge(OUTPUTS, JUDGE, metric=RIGHT, probes="blank", fail_on_weakness=True),
        20,
        False,
    ),
    "why": (lambda: evenhand.find_causes(failing_scores(), JUDGE), 3, None),
    "optimize": (lambda: reply.optimize(["One", "Two"], holdout=["Three"], quiet=True), 1, False),
}
SOURCE_JOBS = [
    *("score_file", "compare_targets", "rank_models", "rank_votes", "grade_file", "audit_judges", "audit_checklist"),
    *("align_judge", "probe_judge", "sample_outputs", "sample_pairs"),
]
OTHER_CALLS = ["list_conversations", "load_conversation", "forget_conversation", "load_run"]
STEPS = ["prepare_comparison_data", "run_pairwise_evaluation", "analyze_and_rank_models", "evaluate_task", "optimize"]

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def dry_run():
    return enter_run(Run(load_settings(), estimate=Estimate()))


@pytest.mark.parametrize("name", JOBS)
def test_a_result_has_the_one_shape_live_and_read_back(name, server):
    job, case_count, passed = JOBS[name]
    with evenhand.run() as run, warnings.catch_warnings(record=True) as raised:
        evenhand.score(Rubric("Is it no part of the job?"), "Yes.", judge=JUDGE)
        calls_before, bill_before = len(server.calls), server.bill
        warnings.simplefilter("always", evenhand.EvenhandWarning)
        live = job()
    stored = evenhand.load_run(run.id).evaluations[-1]
    assert type(stored) is type(live)

    for result in (live, stored):
        assert isinstance(result, Evaluation)
        assert (result.conclusive, result.coverage, result.dry_run) == (True, 1, False)
        assert result.conclusion.endswith(".") and result.conclusion in repr(result)
        assert result.passed is passed and bool(result.shortfalls) is (passed is False)
        if passed is None:
            with pytest.raises(TypeError, match=r"no bar to meet.*`"):
                bool(result)
        else:
            assert bool(result) is passed

        assert [type(each) for each in result.cases] == [result.case_type] * case_count
        assert [type(each) for each in json.loads(json.dumps(list(result.results())))] == [dict] * case_count
        cells = [cell for row in result.to_rows() for cell in row.values()]
        assert cells and not any(isinstance(cell, list | tuple | dict) for cell in cells)

        assert result.notes == tuple(str(each.message) for each in raised if each.category is evenhand.EvenhandWarning)
        assert set(result.notes) <= set(result.section().notes)
        assert result.usage.calls == len(server.calls) - calls_before
        assert result.usage.cost == pytest.approx(server.bill - bill_before)

        summary = json.loads(json.dumps(result.to_dict()))
        assert summary["conclusion"] == result.conclusion
        assert (summary["conclusive"], summary["coverage"]) == (True, 1)
        assert (summary["notes"], summary["usage"]) == (list(result.notes), result.usage.to_dict())
    assert (stored.to_dict(), list(stored.results())) == (live.to_dict(), list(live.results()))
    assert (stored.to_rows(), stored.usage) == (live.to_rows(), live.usage)


@pytest.mark.parametrize("name", JOBS)
def test_a_dry_run_gives_no_pass_and_no_figure_even_from_the_cache(name, server):
    job, _, passed = JOBS[name]
    real, calls = job(), len(server.calls)
    with dry_run():
        result = job()
    assert len(server.calls) == calls and type(result) is type(real)
    assert (result.dry_run, result.conclusive, result.coverage) == (True, False, 0)
    assert result.passed is (None if passed is None else False)
    assert (list(result.cases), list(result.results()), result.usage) == ([], [], Usage())
    assert result.conclusion == result.section().headline == "This was a dry run, so nothing was judged."
    assert [cell for row in result.to_rows() for cell in row.values() if isinstance(cell, float)] == []
    assert json.dumps(result.to_dict()) and result._repr_html_()


def test_a_dry_run_does_not_pass_on_stand_ins_or_call_a_pair_a_tie():
    with dry_run():
        assert not evenhand.score_file(OUTPUTS, lambda output: True, targets=[lambda input: "x"], fail_under=0.5)
        dataset, _ = evenhand.prepare_comparison_data("When?", {"v1": "No.", "v2": "On Friday."})
        assert [each.score for each in asyncio.run(evenhand.run_pairwise_evaluation(dataset, model=JUDGE))] == [
            None
        ] * 2


@pytest.mark.parametrize("name", ["score, met", "compare, met", "probe, missed"])
def test_an_inconclusive_result_never_passes(name, server):
    server.handler = lambda call: error(400) if "day 1." in call.user else agreeable(call)
    with evenhand.run(min_coverage=1):
        result = JOBS[name][0]()
    assert 0 < result.coverage < 1
    assert (result.conclusive, result.passed, bool(result)) == (False, False, False)


def test_single_calls_are_read_back_in_the_same_shape():
    with evenhand.run() as run:
        evenhand.score(RIGHT, "Yes.", judge=JUDGE)
        evenhand.pairwise("When?", "No.", "On Friday.", judge=JUDGE)
    scores, pairs = evenhand.load_run(run.id).evaluations
    for result in (scores, pairs):
        assert (result.conclusive, result.coverage, result.passed, result.notes) == (True, 1, None, ())
        assert len(list(result.cases)) == len(list(result.results())) == len(result.to_rows()) == 1
        assert {"conclusion", "conclusive", "coverage", "notes", "usage"} <= result.to_dict().keys()
        assert result.usage is None  # No job made them, so only the run's is known.


def test_two_jobs_at_once_keep_their_own_usage_and_notes(server):
    server.latency = 0.5
    one_class = [{"id": n, "label": "yes"} for n in range(2)]

    async def both():
        return await asyncio.gather(
            evenhand.ascore_file(OUTPUTS[:5], RIGHT, JUDGE, labels=one_class), evenhand.arank_models(ANSWERS, JUDGE)
        )

    with evenhand.run() as run:
        scores, ranking = asyncio.run(both())
        again = evenhand.score_file(OUTPUTS[:6], RIGHT, JUDGE)
    assert server.most_in_flight > 6
    assert [(each.usage.calls, each.usage.cached) for each in (scores, ranking, again)] == [(5, 0), (6, 0), (1, 5)]
    assert scores.usage.cost + ranking.usage.cost + again.usage.cost == pytest.approx(run.usage.cost)
    assert [any("all of one class" in note for note in each.notes) for each in (scores, ranking)] == [True, False]


def test_a_command_of_an_earlier_release_has_its_runs_usage(project):
    restore("records-4.sql", project / ".evenhand" / "evenhand-records.sqlite3")
    then = sample("reports/rank.json")
    (ranking,) = evenhand.load_run(then["run"]["id"]).evaluations
    assert ranking.usage.calls and ranking.usage.to_dict() == then["usage"]


def test_a_note_from_deep_in_a_job_is_kept_once():
    evenhand.grade_file(TALKS, CHECKLIST, JUDGE)
    reworded = Checklist.from_dict({"items": [{"id": "day", "description": "Names a day"}]})
    (note,) = evenhand.grade_file(TALKS, reworded, JUDGE).notes
    assert note.startswith("The checklist has changed (day).")


def test_a_note_holds_no_key():
    ranking = evenhand.rank_models([row | {os.environ["OPENAI_API_KEY"] + " id": 7} for row in ANSWERS], JUDGE)
    assert "hidden by evenhand" in ranking.notes[0] and os.environ["OPENAI_API_KEY"] not in ranking.notes[0]


def test_a_failed_assertion_says_which_mean_was_low():
    with pytest.raises(AssertionError, match=r"The mean of exact_match, 0\.000, is under 0\.8"):
        scores = evenhand.score_file([{"output": "Ten", "expected": "Nine"}], "exact_match", fail_under=0.8)
        assert scores


def test_a_mark_needs_a_score_and_not_only_a_label():
    desk = Classifier("Which desk?", ["billing", "shipping"])
    with pytest.raises(InputError, match="expected"):
        evenhand.score_file(OUTPUTS, desk, ScriptedJudge("billing"), fail_under=0.8)


def test_a_missed_mark_is_stored_and_is_a_failure_in_junit(cli):
    evenhand.score_file([{"output": "Nine"}], RIGHT, ScriptedJudge(0.8), fail_under=0.9)
    assert cli("report", "--format", "junit").out.count("<failure") == 1
    assert "is under 0.9" in cli("report", "--format", "html").out


@pytest.mark.parametrize("name", SOURCE_JOBS)
def test_jobs_name_their_arguments_alike(name):
    names = list(inspect.signature(getattr(evenhand, name)).parameters)
    assert names[0] == "source"
    asked = {"metric", "metrics", "judge", "judges"}.intersection(names)
    assert asked <= ({"metric", "judges"} if "audit" in name else {"metric", "metrics", "judge"})
    assert ("metrics" in asked) is (name in ("score_file", "compare_targets"))


@pytest.mark.parametrize("name", SOURCE_JOBS)
def test_an_option_of_the_run_is_pointed_to_the_run(name):
    for option, advice in {"dry_run": "dry_run=True", "budget": "budget=..."}.items():
        with pytest.raises(InputError, match=re.escape(f"`with evenhand.run({advice}):`")):
            getattr(evenhand, name)(OUTPUTS, **{option: 1})


@pytest.mark.parametrize("name", [*SOURCE_JOBS, *OTHER_CALLS])
def test_a_blocking_call_has_an_async_twin(name):
    twin = getattr(evenhand, f"a{name}")
    assert inspect.iscoroutinefunction(twin) and twin.__name__ == f"a{name}"
    assert pickle.loads(pickle.dumps(twin)) is twin


def test_a_twin_that_calls_no_model_works_in_the_callers_run():
    async def rank():
        with evenhand.run() as run:
            ranking = await evenhand.arank_votes(VOTES)
            assert (await evenhand.aload_run(run.id)).evaluations == [ranking]
            return ranking

    assert asyncio.run(rank()).best_model == "v2"


@pytest.mark.parametrize("name", [*SOURCE_JOBS, *OTHER_CALLS, *STEPS])
def test_a_job_documents_every_argument(name):
    function, names = getattr(evenhand, name), []
    for each in inspect.signature(function).parameters.values():
        names += get_args(each.annotation)[0].__annotations__ if get_origin(each.annotation) is Unpack else [each.name]
    assert re.findall(r"^    (\w+): ", inspect.getdoc(function).partition("Args:")[2], re.MULTILINE) == names


def test_a_result_documents_every_field():
    exported = (getattr(evenhand, name) for name in evenhand.__all__)
    for kind in (each for each in exported if inspect.isclass(each) and issubclass(each, Evaluation)):
        documented = re.findall(r"^ +(\w+): ", kind.__doc__ + Evaluation.__doc__, re.MULTILINE)
        assert [each.name for each in fields(kind) if each.repr and each.name not in documented] == [], kind


PAIRS = [{"id": 1, "instruction": "When?", "output_a": "No.", "output_b": "Friday.", "label": "a"}]
VERDICTS = [{"id": n, "judge": judge, "score": 4} for n in range(20) for judge in ("small", "large")]
MISTAKES = {
    "`adaptive` needs the mark to settle. Give `fail_under` too.": lambda: evenhand.score_file(
        OUTPUTS, RIGHT, JUDGE, adaptive=True
    ),
    "`label_scale=(1, 5)`": lambda: evenhand.score_file(OUTPUTS, RIGHT, JUDGE, labels=[{"id": 1, "label": 4}]),
    "`models` picks": lambda: evenhand.compare_targets(ANSWERS, [JUDGE, "gpt-4o"], models=["v1"]),
    "`models` and `labels`": lambda: evenhand.rank_models(ANSWERS, targets=[JUDGE, "gpt-4o"], models=["v1"]),
    "with `metric`": lambda: evenhand.audit_judges(OUTPUTS, JUDGE),
    "with `criteria`": lambda: evenhand.audit_judges(PAIRS, JUDGE, metric=RIGHT),
    "`where`: Unknown column": lambda: evenhand.audit_judges(PAIRS, JUDGE, where={"team": "north"}),
    "`scale=(1, 5)`": lambda: evenhand.audit_judges(OUTPUTS, verdicts=VERDICTS),
    "`where={'judge': '": lambda: evenhand.align_judge(OUTPUTS, verdicts=VERDICTS, scale=(1, 5)),
    'With `fields={"id": ""}`': lambda: evenhand.grade_file(
        [TALKS[0] | {"model": model} for model in "ab"], CHECKLIST, JUDGE
    ),
}


@pytest.mark.parametrize("advice", MISTAKES)
def test_an_error_in_python_names_python_arguments(advice):
    with pytest.raises(InputError) as raised:
        MISTAKES[advice]()
    assert advice in str(raised.value) and "--" not in str(raised.value)


@pytest.mark.parametrize(
    ("bar", "scores", "truth"),
    [({"pass_mark": 50}, True, True), ({"pass_mark": 50}, False, False), ({"pass_mark": 0}, None, False)],
)
def test_a_grade_is_true_only_if_it_passed(bar, scores, truth, server):
    answer = {"day": {"covered": scores, "quote": "day", "reason": "So."}}
    server.script(error(400) if scores is None else answer)
    (grade,) = evenhand.grade_file(TALKS[:1], Checklist(CHECKLIST.items, **bar), JUDGE)
    assert (bool(grade), grade.passed) == (truth, scores)


def test_a_grade_with_no_bar_has_no_truth():
    (grade,) = evenhand.grade_file(TALKS[:1], CHECKLIST, JUDGE)
    with pytest.raises(TypeError, match="pass_mark"):
        bool(grade)
