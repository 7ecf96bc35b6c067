"""Other columns stay with the case."""

import csv
import re

import pytest

import evenhand
from evenhand import InputError, Rubric, score_file

ROWS = [
    {"id": n // 2, "model": f"v{n % 2 + 1}", "prompt": f"q{n // 2}", "Product Area": area, "score": 7}
    | {"output": "yes" if n % 2 or area == "billing" else "n", "expected": "yes"}
    for n, area in enumerate(["billing"] * 8 + ["Refunds", "Refunds", "refunds ", "refunds "] * 3 + [None] * 2)
]


def test_each_model_has_its_own_figures_and_is_held_to_the_mark(cli, lines):
    score = "score", lines(ROWS), "--metric", "exact_match"
    ran = cli(*score, "--fail-under", 0.5, "--json")
    assert {name: each["mean"] for name, each in ran.json["models"].items()} == {"v1": pytest.approx(4 / 11), "v2": 1}
    assert (ran.code, ran.json["mean"] > 0.5, "The mean of v1" in ran.err) == (1, True, True)
    assert ran.json["conclusion"] == "exact_match averages from 0.36 (v1) to 1.00 (v2)."


def test_labels_tell_apart_models_that_share_ids_without_naming_them():
    sample = evenhand.sample_outputs(ROWS, 22)
    assert len({row["id"] for row in sample}) == 22 and not re.search("v[12]", str(sample))
    labels = [row | {"label": row["output"] == "yes"} for row in sample]
    corrected = score_file(ROWS, "exact_match", labels=labels).corrected
    assert [each.mean for each in corrected.models.values()] == [pytest.approx(4 / 11), 1]


def test_slices_have_the_figures_of_the_whole_in_every_format(cli, lines):
    ran = cli("score", lines(ROWS[::2]), "--metric", "exact_match", "--by", "product_area", "--json")
    slices = ran.json["slices"]
    assert [(each["value"], each["mean"], each["asked"]) for each in slices] == [
        ("billing", 1, 4),
        ("Refunds", 0, 6),
        (None, 0, 1),
    ]
    assert {each["column"] for each in slices} == {"Product Area"} and slices[0]["low"] == pytest.approx(
        0.398, abs=0.001
    )
    assert cli("report", "--json").json["summaries"][0]["slices"] == slices
    shown = [cli("report", "--format", format).out for format in ("markdown", "html", "junit")]
    for text in (*shown, cli("score", "rows.jsonl", "--metric", "exact_match", "--by", "Product Area").out):
        assert "billing" in text and "0.40 to 1.00" in text


def test_a_slice_never_pools_models():
    refunds = score_file(ROWS, "exact_match", by="Product Area").to_dict()["slices"][1]
    assert {name: each["mean"] for name, each in refunds["models"].items()} == {"v1": 0, "v2": 1}


def test_a_ranking_is_sliced_by_what_describes_the_prompt(cli, lines):
    slices = cli("rank", lines(ROWS), "--by", "Product Area", "--json").json["slices"]
    assert [(each["value"], each["win_rates"]["v2"], each["prompts"]) for each in slices] == [
        ("billing", 0.5, 4),
        ("Refunds", 1, 6),
        (None, 1, 1),
    ]
    assert slices[1]["ratings"]["v2"]["low"] < slices[1]["ratings"]["v2"]["high"]
    assert "Refunds: v2" in cli("report").out
    with pytest.raises(InputError, match="only by what describes the prompt"):
        evenhand.rank_models(ROWS, by="model")


def test_grades_are_sliced_and_keep_their_columns(cli, lines, project):
    (project / "list.yaml").write_text("items: [{id: asks, description: Asks}]")
    chats = [{"id": n, "team": "ab"[n % 2], "messages": [{"role": "user", "content": "When?"}]} for n in range(4)]
    ran = cli("grade", lines(chats), "--checklist", "list.yaml", "--by", "team", "--output", "out.csv", "--json")
    assert [(each["value"], each["mean"], each["graded"], each["low"] < 100) for each in ran.json["slices"]] == [
        ("a", 100, 2, True),
        ("b", 100, 2, True),
    ]
    assert [row["team"] for row in csv.DictReader((project / "out.csv").open(encoding="utf-8-sig"))] == list("abab")
    assert [grade.metadata for grade in evenhand.load_run().evaluations[0]] == [{"team": team} for team in "abab"]


def test_a_list_puts_its_case_in_each_slice_and_numbers_sort_as_numbers():
    rows = [{"output": "a", "expected": "a", "tags": tags} for tags in ([10, 9], [9], [])]
    assert [(each.value, each.figures.asked) for each in score_file(rows, "exact_match", by="tags").slices] == [
        ("9", 2),
        ("10", 1),
        (None, 1),
    ]


def test_too_many_slices_are_refused():
    with pytest.raises(evenhand.EvenhandError, match="more than 1,000 values"):
        score_file([{"id": n, "output": "a", "expected": "a"} for n in range(1001)], "exact_match", by="id")


def test_columns_reach_functions_and_rubrics(server):
    def about(output, product_area, question):
        return (product_area, question) == ("billing", "q0")

    assert next(score_file(ROWS, about).results())["score"] == 1
    assert next(score_file(ROWS, lambda score: score == 7).results())["score"] == 1
    assert evenhand.score(about, "Hi", "q0", metadata={"Product Area": "billing"})
    score_file(ROWS[:1], Rubric("On policy?", shows=["product area"]))
    score_file(ROWS[:1], Rubric("On policy?"))
    assert [call.section("column") for call in server.calls] == ["product area:\nbilling", None]


def test_a_csv_column_is_numbers_only_if_nothing_is_lost(project):
    (project / "rows.csv").write_text("output,limit,zip,version,paid\na,10,007,1.2,TRUE\nb,,12,1.10,false\n")
    first, second = (each["metadata"] for each in score_file("rows.csv", lambda output: 1).results())
    assert (first, second["limit"]) == ({"limit": 10, "zip": "007", "version": "1.2", "paid": True}, None)


def test_columns_come_out_in_exports(cli, lines, project):
    cli("score", lines(ROWS), "--metric", "exact_match", "--output", "out.csv")
    first = next(csv.DictReader((project / "out.csv").open(encoding="utf-8-sig")))
    assert [first[name] for name in ("model", "Product Area", "score", "metadata.score")] == [
        "v1",
        "billing",
        "1.0",
        "7",
    ]
    assert evenhand.rank_models(ROWS).preferences()[0]["Product Area"] == "Refunds"


def test_an_export_is_kept_when_nothing_was_scored(cli, lines, project):
    (project / "out.csv").write_text("good")
    ran = cli("score", lines(ROWS), "--rubric", "Good?", "--offline", "--output", "out.csv")
    assert (ran.code, (project / "out.csv").read_text()) == (3, "good")


def test_a_headline_is_one_short_sentence_with_several_metrics_and_models():
    conclusion = score_file(ROWS, ["exact_match", "answer_correctness", "answer_relevance", "hallucination"]).conclusion
    assert conclusion == "The means run from 0.36 (v1, exact_match) to 1.00 (v2, hallucination)."


def test_rubrics_that_start_alike_are_each_measured(cli, lines):
    rubrics = [part for end in ("polite?", "true?") for part in ("--rubric", "x" * 70 + end)]
    assert len(cli("score", lines(ROWS), *rubrics, "--json").json["metrics"]) == 2
    labelled = [{"output": f"text {n}", "label": n % 2} for n in range(6)]
    judges = cli(
        "audit", lines(labelled), "--rubric", "Polite?", "--rubric", "True?", "--judge", "gpt-4o", "--json"
    ).json["judges"]
    assert set(judges) == {"gpt-4o: Polite?", "gpt-4o: True?"}


def test_models_can_be_pooled(cli, lines):
    rows = [{key: value for key, value in row.items() if key != "id"} for row in ROWS]
    score = "score", lines(rows), "--metric", "exact_match", "--fail-under", 0.5
    assert (cli(*score).code, cli(*score, "--map", "model=").code) == (1, 0)
    pooled = score_file(rows, "exact_match", fields={"model": ""}, by="model")
    assert [each["value"] for each in pooled.to_dict()["slices"]] == ["v1", "v2"]


def test_one_model_spelt_two_ways_is_not_scored_as_two():
    with pytest.raises(InputError, match="'v1' and 'V1' differ only in letter case"):
        score_file([{"model": model, "output": "a", "expected": "a"} for model in ("v1", "V1")], "exact_match")
