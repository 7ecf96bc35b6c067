"""Labels correct only the cases that people saw, among the rows that they were drawn from."""

import csv
from pathlib import Path

import pytest

from evenhand import InputError, compare_targets, rank_models, sample_cases, sample_outputs, sample_pairs, score_file
from evenhand.data.files import write_rows
from evenhand.jobs.compare.sampling import comparison_pool
from evenhand.jobs.labels.sampling import output_pool, pair_pool
from evenhand.jobs.trust.label import forms
from evenhand.jobs.trust.label.agreed_file import AgreedFile
from evenhand.jobs.trust.label.disputes import read_team_labels
from evenhand.jobs.trust.label.label_file import LabelFile

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def answers(numbers, **changed):
    return [
        {"id": n, "model": model, "input": f"Q{n}", "output": f"{model} {n}", "expected": "3.50", "context": ["Café"]}
        | {"system": "Be brief.", "trajectory": f"{model} refunds", "topic": "easy" if n < 20 else "hard"}
        | changed
        for n in numbers
        for model in ("v1", "v2")
    ]


def scored(rows, labels, **options):
    return score_file(rows, "exact_match", labels=labels, **options)


def compared(rows, labels, **options):
    return compare_targets(rows, metrics="exact_match", labels=labels, **options)


def ranked(rows, labels, **options):
    return rank_models(rows, lambda *texts: "tie", labels=labels, **options)


def compared_pairs(*given, **options):
    return sample_cases(*given, pairs=True, **options)


def filled(drawn):
    return [row | {"label": "a" if "output_a" in row else "yes"} for row in drawn]


def without(rows, *columns):
    return [{name: cell for name, cell in row.items() if name not in columns} for row in rows]


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def from_page(path, pool, n=10):
    form = forms.better_side(None) if "output_a" in next(iter(pool)).cells else forms.yes_or_no("Right?")
    LabelFile(Path(path), pool, form, n, seed=0)
    write_rows(path, filled(table(path)))
    LabelFile(Path(path), pool, form, n, seed=0)
    return path


every_job = pytest.mark.parametrize(
    ("draw", "job"),
    [
        *((sample_outputs, scored), (sample_pairs, ranked)),
        *((draw, compared) for draw in (sample_cases, compared_pairs, sample_outputs, sample_pairs)),
    ],
)


@every_job
@pytest.mark.parametrize("column", ["input", "system", "context", "expected", "trajectory"])
def test_a_label_is_refused_once_a_text_of_its_case_has_changed(draw, job, column):
    labels = filled(draw(answers(range(8)), 6))
    changed = [row | {column: f"Not {row[column]}"} for row in answers(range(8))]
    with pytest.raises(InputError, match=rf"row \d+.*({column}|id .* matches no|people saw|no case in)"):
        job(changed, labels)


def test_a_change_at_the_end_of_a_long_text_counts_but_a_spreadsheets_damage_does_not():
    steps = "look up " * 5000
    labels = filled(sample_outputs(answers(range(4), trajectory=steps + "refund"), 6))
    with pytest.raises(InputError, match="its trajectory is not"):
        scored(answers(range(4), trajectory=steps + "delete"), labels)
    saved = [row | {"trajectory": steps[:32_767], "expected": 3.5, "system": "Be  brief. "} for row in labels]
    assert scored(answers(range(4), trajectory=steps + "refund"), saved).corrected
    assert scored(answers(range(4)), without(labels, "trajectory")).corrected


@pytest.mark.parametrize(
    ("pool", "job"), [(output_pool, scored), (lambda rows, shows: comparison_pool(rows, (), shows), compared)]
)
def test_a_further_column_counts_only_if_the_page_showed_it(pool, job):
    labels = from_page("l.csv", pool(answers(range(8), policy="Refund.", verdict="old"), ["policy"]))
    write_rows("bo.csv", table(labels))
    AgreedFile(Path("final.csv"), read_team_labels([Path(labels), Path("bo.csv")]))
    for each in (labels, "final.csv"):
        assert job(answers(range(8), policy="Refund.", verdict="new"), each).corrected
        with pytest.raises(InputError, match="its policy is not"):
            job(answers(range(8), policy="Never refund.", verdict="old"), each)


@every_job
def test_rows_that_could_not_have_been_drawn_are_refused(draw, job):
    labels = filled(draw(answers(range(40)), 6, where={"topic": "easy"}))
    seen = {int((row.get("output") or row["output_a"]).split()[1]) for row in labels}
    replaced = [*sorted(set(range(20)) - {max(set(range(20)) - seen)}), 99]
    for numbers in (range(21), range(40), replaced, [*seen, *range(30, 38)]):
        with pytest.raises(InputError, match="could not have been drawn"):
            job(answers(numbers), labels)
    assert job(answers(range(19, -1, -1), score=1), labels).corrected is not None
    assert job(answers(range(40)), labels, where={"topic": "easy"}).corrected is not None
    assert job(answers(range(21)), without(labels, "label_draw")).corrected is not None


@every_job
def test_a_part_of_the_rows_is_corrected_by_its_own_labels(draw, job):
    labels = filled(draw(answers(range(40)), 20, keep=["topic"]))
    own = without([row for row in labels if row["topic"] == "easy"], "label_order")
    assert job(answers(range(40)), own, where={"topic": "easy"}).corrected is not None


def test_the_record_outlasts_going_on_with_more_rows_and_settling():
    from_page("ann.csv", output_pool(answers(range(8))), n=16)
    from_page("bo.csv", output_pool(answers(range(9))), n=18)
    from_page("ann.csv", output_pool(answers(range(9))), n=16)
    AgreedFile(Path("final.csv"), read_team_labels([Path("ann.csv"), Path("bo.csv")]))
    assert scored(answers(range(9)), "bo.csv").corrected
    for labels in ("ann.csv", "final.csv"):
        with pytest.raises(InputError, match="drawn from 16 outputs"):
            scored(answers(range(9)), labels)


@pytest.mark.parametrize("count", [120, 150, 175])
def test_with_no_record_a_comparison_notices_added_cases_however_many(count):
    labels = without(filled(sample_cases(answers(range(100)), 80)), "label_draw")
    assert compared(answers(range(count)), labels).corrected.chosen_by == "their place in the file"


def test_label_puts_back_lost_letters_in_a_file_that_came_without_its_backup():
    rows = answers(range(8), system="Réponds à Łukasz.")
    saved = Path(from_page("l.csv", output_pool(rows))).read_text(encoding="utf-8-sig")
    Path("sent.csv").write_bytes(saved.encode("cp1252", "replace"))
    with pytest.raises(InputError, match="evenhand label"):
        scored(rows, "sent.csv")
    LabelFile(Path("sent.csv"), output_pool(rows), forms.yes_or_no("Right?"), 10, seed=0)
    assert scored(rows, "sent.csv").corrected.overall.labels == 10


def test_exchanged_sides_in_a_file_from_the_page_are_named_with_a_way_out():
    rows = without(answers(range(8)), "trajectory")
    before = ranked(rows, from_page("l.csv", pair_pool(rows))).corrected
    turned = [row | {"output_a": row["output_b"], "output_b": row["output_a"], "label": "b"} for row in table("l.csv")]
    write_rows("turned.csv", turned)
    with pytest.raises(InputError, match=r"sides have been exchanged.*delete"):
        ranked(rows, "turned.csv")
    assert ranked(rows, without(turned, "label_revision")).corrected == before


def test_a_recorded_reason_is_marked_if_its_pair_was_drawn_the_other_way_round(cli):
    pairs = [{"id": f"x{n}", "instruction": f"Q{n}", "output_a": f"good {n}", "output_b": f"bad {n}"} for n in range(8)]
    write_rows("l.csv", drawn := filled(sample_pairs(pairs, 8)))
    verdict = {"judge": "j", "order": "ab", "winner": "a", "reason": "A is right"}
    write_rows("v.csv", [{"id": row["id"]} | verdict for row in pairs])
    assert cli("audit", "l.csv", "--verdicts", "v.csv", "--output", "out.csv").code == 0
    marked = {row["id"] for row in table("out.csv") if "(With A and B the other way round:) A is right" in row.values()}
    assert marked and marked == {row["id"] for row in drawn if row["output_a"].startswith("bad")}
