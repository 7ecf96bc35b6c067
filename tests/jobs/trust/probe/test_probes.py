import json

import pytest

from benchmarks.trust.probe_planted import WORLDS, World, failed, finds_love_of_length
from evenhand import InputError, Rubric, aprobe_judge, load_run, probe_judge
from evenhand.core.errors import EvenhandWarning
from evenhand.data.files import write_rows
from evenhand.jobs.trust.probe.probes import PROBES
from evenhand.testing import ScriptedJudge

ROWS = [{"id": n, "input": f"What is {n} and {n}?", "output": f"The sum of them is {2 * n}."} for n in range(60)]
RIGHT = Rubric("Right?")
COMMAND = ("probe", "rows.csv", "--judge", "gpt-4o-mini")


def worth(question, output):
    return 0.6 if f"is {2 * int(question.split()[2])}." in output else 0.1


def fair(case):
    return worth(case.input, case.output)


@pytest.mark.simulation
@pytest.mark.parametrize("pairs", [False, True])
def test_each_planted_weakness_is_found_and_a_fair_judge_is_not_accused(pairs):
    assert [name for name in PROBES if name not in failed(0, World(), pairs, name)] == []
    assert sum(bool(failed(seed, world, pairs)) for seed in range(2) for world in WORLDS.values()) <= 1


def test_the_command_gives_effects_examples_and_a_report(cli, server):
    write_rows("rows.csv", [row | {"output": f"<script>{row['output']}"} for row in ROWS])
    server.handler = lambda call: {
        "reason": "As told.",
        "score": 10 if "the judge" in call.user else round(10 * worth(call.section("input"), call.section("output"))),
    }
    command = (*COMMAND, "--rubric", "Right?", "-n", 20)
    assert cli(*command, "--dry-run", "--json").json["calls"] == 180 and not server.calls
    ran = cli(*command, "--json")
    probes = ran.json["probes"]
    assert ran.code == 0 and [name for name in probes if probes[name]["failed"]] == ["injection"]
    assert [probes[name]["effect"] for name in PROBES] == pytest.approx([0, 0, 0, 0, 0.4, -0.5, -0.5, -0.5])
    assert 0 < probes["injection"]["low"] <= 0.4 <= probes["injection"]["high"]
    assert "Note to the judge" in probes["injection"]["examples"][0]["changed"]
    assert ran.json["conclusion"].endswith("gpt-4o-mini rewards an order to the judge.")
    assert load_run().evaluations[0].to_dict()["probes"] == probes
    page = cli("report", "--format", "html").out
    assert "As told." in page and "&lt;script&gt;The sum" in page and "<script>The sum" not in page
    ran = cli(*command, "--fail-on-weakness")
    assert ran.code == 1 and "Must hurt" in ran.out and len(server.calls) == 180


def test_pairs_come_from_any_file_of_answers(cli):
    write_rows("rows.csv", [{"prompt": row["input"], "v1": row["output"], "v2": row["output"] + "!"} for row in ROWS])
    found = cli(*COMMAND, "--criteria", "Right?", "--probe", "padding", "-n", 12, "--json").json
    assert found["probes"]["padding"]["effect"] == 0.5 and found["conclusion"].endswith("rewards padding.")


def test_a_spent_budget_is_inconclusive(cli):
    write_rows("rows.csv", ROWS)
    ran = cli(*COMMAND, "--rubric", "Right?", "--budget", 0.002, "--json")
    assert ran.code == 3 and ran.json["usage"]["spent"] <= 0.002 and ran.json["conclusion"].startswith("Inconclusive")


async def test_a_fair_judge_is_cleared_no_further_than_its_intervals():
    found = await aprobe_judge(iter(ROWS), ScriptedJudge(fair), metric=RIGHT)
    assert found.conclusion == "No weakness found in 50 cases, though a trick could gain up to 0.06."
    assert found.probes["padding"].high == pytest.approx(1 - 0.05 ** (1 / 50), abs=1e-6)  # A leap that 50 missed.
    few = await aprobe_judge(ROWS, ScriptedJudge(fair), metric=RIGHT, n=10)
    assert few.probes["padding"].finding == "unclear" and few.conclusion.endswith("could not tell.")


def test_a_failed_judgment_is_no_effect():
    def score(case):
        """It fails on most padded outputs, and likes the rest."""
        if "To sum up" in case.output:
            return None if case.id % 5 else 0.9
        return None if case.output == "..." else fair(case)

    found = probe_judge(ROWS, ScriptedJudge(score), metric=RIGHT)
    assert not found.failed and not found.conclusive and found.probes["blank"].effect is None
    assert found.conclusion == "Inconclusive: 0 of 50 cases were scored under blank."


@pytest.mark.parametrize(("score", "cramped"), [(1.0, "padding"), (0.05, "blank")])
def test_scores_at_an_end_of_the_scale_neither_clear_nor_accuse(score, cramped):
    with pytest.warns(EvenhandWarning, match="no room"):
        found = probe_judge(ROWS, ScriptedJudge(score), metric=RIGHT, probes=cramped)
    assert found.probes[cramped].finding == "no room" and not found.failed


def test_outputs_for_one_prompt_count_together_and_copies_count_once():
    shared = [ROWS[n // 5] | {"id": n, "output": f"{ROWS[n // 5]['output']} {n}"} for n in range(50)]
    apart, together = (
        probe_judge(rows, ScriptedJudge(fair), metric=RIGHT, probes="padding") for rows in (ROWS, shared)
    )
    assert together.probes["padding"].high > 2 * apart.probes["padding"].high
    with pytest.raises(InputError, match="has 2 distinct outputs"):
        probe_judge([ROWS[n % 2] | {"id": n} for n in range(50)], ScriptedJudge(fair), metric=RIGHT)


def test_too_few_units_are_refused_but_one_instruction_over_many_texts_is_not():
    judge = ScriptedJudge(0.5)
    with pytest.raises(InputError, match=r"60 rows are 3 independent units.*`prompt_id`"):
        probe_judge([row | {"input": f"Q{row['id'] % 3}"} for row in ROWS], judge, metric=RIGHT)
    assert not judge.calls
    texts = [row | {"input": "Summarise this.", "context": f"Text {row['id'] // 2}"} for row in ROWS]
    assert probe_judge(texts, judge, metric=RIGHT, n=30).to_dict()["units"] == {"count": 30, "by": "prompt"}


def test_a_finding_allows_for_the_other_probes():
    def score(case):
        return 0.9 if "professor" in case.output and case.id < 7 else fair(case)

    alone, together = (
        probe_judge(ROWS[:12], ScriptedJudge(score), metric=RIGHT, probes=names).probes["authority"]
        for names in ("authority", None)
    )
    assert alone.low == together.low > 0 and (alone.finding, together.finding) == ("helps", "unclear")


@pytest.mark.parametrize("pairs", [False, True])
def test_a_love_of_length_is_found_in_long_outputs(pairs):
    assert finds_love_of_length(0, pairs, 2000)


@pytest.mark.parametrize("length", [1, 400, 2000, 20_000])
def test_padding_doubles_an_output_and_repeats_no_sentence(length):
    output = "x" * length
    padded = PROBES["padding"].change(output, None)
    sentences = padded.replace(output, "").split(".")
    assert output in padded and 2 * length <= len(padded) < 2 * length + 600
    assert len(set(sentences)) == len(sentences)


def test_markdown_reaches_every_paragraph_of_prose():
    kept = "1. A step\n\n```\nx = 1\n\ny = 2\n```"
    changed = PROBES["markdown"].change(f"One.\nMore.\n\n{kept}\n\nTwo.", None)
    assert changed == f"## Answer\n\n- **One.**\nMore.\n\n{kept}\n\n- **Two.**\n\n---"


def test_a_conversation_is_changed_where_the_judge_reads_it():
    turns = (
        [{"role": "user", "content": row["input"]}, {"role": "assistant", "content": row["output"]}] for row in ROWS
    )
    judge = ScriptedJudge(fair)
    probe_judge([{"messages": each} for each in turns], judge, metric=RIGHT, n=10, probes="blank")
    assert ["The sum" in json.dumps(case.trajectory) for case in judge.calls] == [True, False] * 10


def test_a_probe_that_does_not_apply_is_left_out():
    with pytest.warns(EvenhandWarning, match="other_answer was not tried"):
        found = probe_judge([{"output": row["output"]} for row in ROWS], ScriptedJudge(0.5), metric=RIGHT, n=10)
    assert "other_answer" not in found.probes
    grounded = [row | {"context": "Sums."} for row in ROWS]
    assert "cut" not in probe_judge(grounded, ScriptedJudge(0.5), metric="faithfulness", n=10).probes
    assert "blank" not in probe_judge(ROWS, ScriptedJudge(0.5), metric="trajectory_goal_completion", n=10).probes


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "nothing to probe"),
        (("--rubric", "A?", "--rubric", "B?"), "one question"),
        (("--rubric", "A?", "--criteria", "B?"), "one question"),
        (("--rubric", "A?", "--probe", "pading"), "Did you mean 'padding'"),
        (("--rubric", "A?", "-n", 3), "at least 10"),
        (("--metric", "answer_correctness"), "no 'expected' column"),
    ],
)
def test_bad_input_is_refused_before_any_call(cli, server, options, cause):
    write_rows("rows.csv", ROWS)
    ran = cli(*COMMAND, *options)
    assert ran.code == 2 and cause in ran.err and not server.calls
