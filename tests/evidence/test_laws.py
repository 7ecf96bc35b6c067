"""Laws of evidence that hold through `score`, `compare`, `report` and `ci` alike, on seeded files."""

import json
import random
from pathlib import Path
from typing import NamedTuple

import pytest

import evenhand
from evenhand import Metric, Score, Unscored, compare_targets, score_file
from evenhand.pytest_plugin.check import Checker

INPUTS = [1, 2, 5, 1000]
FALLS = [0.02, 0.3]
EXITS = {"regressed": 1, "inconclusive": 3, "unproven": 0, "no regression": 0}
BASELINE = Path("evenhand-baseline.json")
pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


class Quality(Metric):
    """An output is its own score. No answer is a bad answer, and a refusal makes no claim."""

    name, version = "quality", "1"

    async def compute(self, case):
        if case.output == "I refuse.":
            return Score(1.0, "No claim.", no_claims=True)
        if case.output == "Garbled.":
            return Unscored("The judge failed.")
        return Score(float(case.output or 0) if case.context else 0.0, "")


class Picky(Metric):
    """It cannot score a third of the rows, and is noise on the others."""

    name, version, requires = "picky", "1", ("expected",)

    async def compute(self, case):
        return Score(random.Random(f"{case.context}{case.output}").random(), "")


def files(inputs, fall, seed=0, count=None):
    """The rows of two versions. An input has anything from a few prompts to many."""
    rng = random.Random(f"{inputs} {fall} {seed}")
    before, after = [], []
    for n in range(count or rng.choice([18, 24, 60])):
        row = {"input": f"Summarise in style {n % inputs}.", "context": [f"Text {n}"], "expected": "Yes" * (n % 3)}
        ease = rng.uniform(0.5, 0.9)
        before.append(row | {"output": f"{ease + rng.uniform(-0.05, 0.05):.3f}"})
        after.append(row | {"output": f"{ease - fall + rng.uniform(-0.05, 0.05):.3f}"})
    return before, after


class Outcome(NamedTuple):
    exit: int
    units: dict
    change: dict


def outcome(exit, units, changes):
    figures = ("before", "after", "low", "high", "cases", "units", "finding")
    change = next((each for each in changes if each["metric"] == "quality"), dict.fromkeys(figures))
    return Outcome(exit, units, {name: pytest.approx(change[name], abs=1e-6) for name in figures})


def compared(before, after, metrics=(), targets=None):
    rows = [row | {"model": model} for model, own in (("v1", before), ("v2", after)) for row in own]
    result = compare_targets(
        before if targets else rows, targets, [Quality(), *metrics], fail_on_regression=True, skip_invalid=True
    )
    data = result.to_dict()
    return outcome(1 if result.shortfalls else 3 * (not result.passed), data["units"], data["changes"])


def gated(cli, record, before, after):
    BASELINE.unlink(missing_ok=True)
    with evenhand.run() as run:
        record(run, before)
    assert cli("baseline", "save").code == 0
    with evenhand.run() as run:
        record(run, after)
    report = cli("report", "--json", "--baseline", BASELINE).json
    return outcome(EXITS[report["changes"]["verdict"]], report["units"], report["changes"]["metrics"])


def as_a_file(run, rows):
    score_file(rows, Quality())


def as_one_test(run, rows):
    run.enter_test("test_app.py::test_all")
    for row in rows:
        Checker().measure(Quality(), **row)


def as_many_tests(run, rows):
    for row in rows:
        run.enter_test(f"test_app.py::test_one[{row['context'][0]}]")
        Checker().measure(Quality(), **row)


@pytest.mark.parametrize("fall", FALLS)
@pytest.mark.parametrize("inputs", INPUTS)
def test_the_same_rows_give_the_same_units_and_verdict_in_every_job(cli, inputs, fall):
    before, after = files(inputs, fall)
    expected = compared(before, after)
    assert score_file(after, Quality()).to_dict()["units"] == expected.units
    assert gated(cli, as_a_file, before, after) == expected
    assert gated(cli, as_one_test, before, after) == expected
    separately = gated(cli, as_many_tests, before, after)
    assert separately._replace(units=separately.units["count"]) == expected._replace(units=expected.units["count"])
    assert fall < 0.3 or expected.exit == (1 if expected.units["count"] >= 5 else 3)


@pytest.mark.parametrize("inputs", INPUTS)
def test_ci_agrees_with_compare(cli, project, inputs):
    (project / "test_app.py").write_text(
        "import json\n\ndef quality(output):\n    return float(output)\n\n"
        "def test_all(check):\n    for row in json.load(open('rows.json')):\n        check.measure(quality, **row)\n"
    )
    before, after = files(inputs, 0.3, count=18)
    (project / "rows.json").write_text(json.dumps(before))
    assert (cli("ci").code, cli("baseline", "save").code) == (0, 0)
    (project / "rows.json").write_text(json.dumps(after))
    ran = cli("ci", "--fail-on-regression", "--json")
    assert outcome(ran.code, ran.json["units"], ran.json["changes"]["metrics"]) == compared(before, after)
    assert ran.code


@pytest.mark.parametrize("fall", FALLS)
@pytest.mark.parametrize("inputs", INPUTS)
def test_adding_a_metric_changes_no_other_metrics_figures(cli, inputs, fall):
    before, after = files(inputs, fall)
    alone, together = (score_file(after, metrics, skip_invalid=True) for metrics in ([Quality()], [Quality(), Picky()]))
    assert together.metrics["quality"] == alone.metrics["quality"] and together.metrics["picky"].coverage < 0.7

    def figures(found):  # The finding is what the correction for several tests may change.
        return found.units, found.change | {"finding": None}

    expected = compared(before, after)
    with_picky = compared(before, after, [Picky()])
    assert figures(with_picky) == figures(expected) and with_picky.exit
    assert with_picky.exit == 1 or with_picky.change["finding"] != "worse"

    def with_both(run, rows):
        score_file(rows, Quality())
        score_file([row for row in rows if row["expected"]], Picky())

    assert figures(gated(cli, with_both, before, after)) == figures(expected)


@pytest.mark.parametrize("fall", FALLS)
@pytest.mark.parametrize("inputs", INPUTS)
def test_reordering_rows_or_splitting_the_file_changes_nothing(cli, project, inputs, fall):
    before, after = files(inputs, fall)
    expected, rng = compared(before, after), random.Random(inputs)
    shuffled = [rng.sample(rows, len(rows)) for rows in (before, after)]
    assert compared(*shuffled) == expected
    assert gated(cli, as_one_test, *shuffled) == expected

    def as_two_files(run, rows):
        for name, part in (("a.json", rows[:7]), ("b.json", rows[7:])):
            (project / name).write_text(json.dumps(part))
        score_file(["b.json", "a.json"], Quality())

    assert gated(cli, as_two_files, *shuffled) == expected


@pytest.mark.parametrize("fall", [-0.05, 0.3])
@pytest.mark.parametrize("inputs", INPUTS)
def test_a_typo_in_one_input_never_turns_a_clear_verdict_round(cli, inputs, fall):
    before, after = files(inputs, fall, count=66)
    clean = compared(before, after)
    for rows in (before, after):
        rows[3] = rows[3] | {"input": rows[3]["input"].replace("Summarise", "Summarize")}
    for found in (compared(before, after), gated(cli, as_one_test, before, after)):
        assert (found.exit, found.change["finding"]) == (clean.exit, clean.change["finding"])
    assert clean.exit == (fall > 0)


@pytest.mark.parametrize("fall", FALLS)
@pytest.mark.parametrize("inputs", INPUTS)
def test_copying_a_file_never_makes_a_result_more_certain(cli, inputs, fall):
    before, after = files(inputs, fall)
    once, thrice = (score_file(after * copies, Quality()).to_dict() for copies in (1, 3))
    assert [thrice[name] for name in ("low", "high", "units")] == [
        pytest.approx(once["low"]),
        pytest.approx(once["high"]),
        once["units"],
    ]

    def certainty(found):
        return found.exit, found.units, found.change | {"cases": None}

    expected = certainty(compared(before, after))
    as_trials = [[row | {"trial": trial} for trial in range(3) for row in rows] for rows in (before, after)]
    assert certainty(compared(*as_trials)) == expected
    assert certainty(gated(cli, as_a_file, before * 3, after * 3)) == expected
    assert certainty(gated(cli, as_one_test, before * 3, after * 3)) == expected


DODGES = {
    "blanks": {"output": ""},
    "refuses": {"output": "I refuse."},
    "garbles": {"output": "Garbled."},
    "retrieves nothing": {"context": []},
    "is missing": {"output": None},
    "crashes": {"output": None},
}


def target(rows):
    return lambda id: {"output": rows[id - 1]["output"].strip(), "context": rows[id - 1]["context"]}


@pytest.mark.parametrize("dodge", DODGES)
@pytest.mark.parametrize("inputs", INPUTS)
def test_dodging_the_worst_cases_never_turns_a_red_gate_green(cli, inputs, dodge):
    rng, red = random.Random(dodge), 0
    for seed in range(3):
        before, after = files(inputs, rng.choice([0, 0.04, 0.1]), seed)
        for row in rng.sample(after, (9, 6, 0)[seed]):
            row["output"] = "0.05"
        if not compared(before, after).exit:
            continue
        red += 1
        worst = sorted(range(len(after)), key=lambda n: float(after[n]["output"]) - float(before[n]["output"]))
        dodged = set(worst[: rng.choice([1, 3, 9])])
        changed = [row | DODGES[dodge] if n in dodged else row for n, row in enumerate(after)]
        present = [row for row in changed if row["output"] is not None]
        if dodge == "is missing":
            assert compared(before, present).exit
        else:
            assert compared(before, changed, targets={"v1": target(before), "v2": target(changed)}).exit
        assert gated(cli, as_a_file, before, present).exit
    assert red
