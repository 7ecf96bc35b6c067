"""Which rows a sample draws in the runs of a history."""

import pytest

from evenhand import run, run_suite, score_file
from tests.jobs.history.test_evidence import history, score, with_ids
from tests.jobs.history.test_history import rows

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def traffic(day, ids="id"):
    return [{ids: f"{day}-{n}", "input": f"q{n}", "output": "a", "expected": "a"} for n in range(60)]


def drawn(file, sample=10, **options):
    return {each.case.input for each in score_file(file, "exact_match", sample=sample, **options).cases}


@pytest.mark.parametrize("ids", ["id", "ticket"])
def test_each_days_traffic_gets_other_questions_only_in_a_history(ids):
    first, second = traffic(1, ids), traffic(2, ids)
    named = drawn(first, name="prod")
    assert drawn(first) == drawn(second) and len(named & drawn(second, name="prod")) < 6
    assert named == drawn(first[::-1], name="prod") < drawn(first, 20, name="prod")
    with run(name="prod"):
        assert drawn(first) == named


def test_labels_keep_the_draw_that_they_were_made_for():
    file = traffic(1)
    stable = drawn(file)
    labels = [{"id": row["id"], "label": 1} for row in file if row["input"] in stable]
    assert drawn(file, name="prod", labels=labels) == stable


@pytest.mark.parametrize(("first", "second"), [("prod", None), (None, "prod")])
def test_an_earlier_runs_outputs_are_drawn_as_that_run_drew_them(first, second):
    questions = [{"input": f"q{n}", "expected": "a"} for n in range(60)]
    with run(name=first) as earlier:
        asked = drawn(questions, targets={"bot": lambda input: "a"})
    assert drawn(questions, targets=[f"run:{earlier.id}"], name=second) == asked


def test_a_suite_keeps_its_cases_when_one_is_added(project):
    (project / "drawn_bot.py").write_text("def reply(input):\n    return 'a'\n")

    def cases_run(count, **options):
        cases = "".join(f"  - {{input: q{n}, expect: {{contains: a}}}}\n" for n in range(count))
        (project / "evals.yaml").write_text(f"targets:\n  bot: drawn_bot:reply\ncases:\n{cases}")
        return {each.case.input for each in run_suite(sample=8, **options).cases}

    assert len(cases_run(41, name="prod") - cases_run(40)) <= 1


def test_a_logs_old_rows_that_were_never_drawn_do_not_dilute_a_fall():
    log = []
    for rate in (1, 1, 1, 1, 0):
        log += with_ids(rows(rate, 100))
        score(log, sample=80)
    assert history().drift and history().runs[-1].metrics["exact_match"].mean == 0


@pytest.mark.parametrize("counted", [None, "new"])
def test_a_sample_of_a_log_whose_questions_recur_never_hides_a_fall(counted):
    log = []
    for day, output in enumerate("aaaaaab"):
        log += [{"id": f"{day}-{n}", "input": f"Q{n}", "expected": "a", "output": output} for n in range(60)]
        score(log, sample=30)
    newest = history(rows=counted).to_dict()["runs"][-1]["metrics"]["exact_match"]
    assert newest["counted"] == "none" and not history(rows=counted)


@pytest.mark.parametrize("ids", ["id", "ticket"])
def test_an_earlier_runs_sample_is_taken_from_a_file_without_its_outputs(ids):
    log = traffic(1, ids)
    with run(name="prod") as earlier:
        asked = drawn(log)
    questions = [{name: value for name, value in row.items() if name != "output"} for row in reversed(log)]
    assert drawn(questions, targets=[f"run:{earlier.id}"]) == asked
    assert drawn(questions, 4, targets=[f"run:{earlier.id}"]) < asked


def test_a_draw_does_not_depend_on_what_was_answered():
    def ids_drawn(wrong):
        cases = [{"id": n, "input": f"Q{n}", "expected": "a", "output": "ab"[n % 3 == wrong]} for n in range(90)]
        return drawn(cases, 30, name="prod")

    assert ids_drawn(0) == ids_drawn(1)
