"""Tags on a checklist's items give a score for each tag."""

import json

import pytest

from evenhand import Checklist, InputError, load_run, score_file
from evenhand.testing import ScriptedModel


def criterion(points, *tags):
    return {"criterion": f"Worth {points}", "points": points, "tags": list(tags)}


def judge(*covered):
    answers = {
        str(id): {"covered": yes, "quote": "Cool it" if yes else "", "reason": ""} for id, yes in enumerate(covered, 1)
    }
    return ScriptedModel(lambda messages: json.dumps(answers))


def test_each_tag_has_the_mean_of_the_rows_that_could_earn_under_it():
    rubrics = [
        [criterion(8, "accuracy"), criterion(-6, "accuracy", "harm"), criterion(2, "tone")],
        [criterion(4, "accuracy"), criterion(4, "tone"), criterion(4, "accuracy")],
        [criterion(1, "tone"), criterion(-5, "tone", "accuracy"), criterion(3)],
    ]
    rows = [{"prompt": f"Burn {n}?", "completion": "Cool it.", "rubrics": each} for n, each in enumerate(rubrics)]
    scores = score_file(rows, "checklist", judge(True, True, False), fields={"criteria": "rubrics"})
    tags = scores.to_dict()["metrics"]["checklist"]["tags"]
    assert {tag: (each["mean"], each["rows"]) for tag, each in tags.items()} == {
        "accuracy": (pytest.approx((2 / 8 + 4 / 8) / 2), 2),
        "harm": (None, 0),
        "tone": (pytest.approx(1 / 3), 3),
    }
    assert "checklist, by tag" in [getattr(block, "caption", "") for block in scores.section().blocks]
    [stored] = load_run().evaluations
    assert stored.metrics["checklist"].tags == scores.metrics["checklist"].tags


def test_a_table_takes_tags_and_they_change_no_question(project):
    (project / "list.csv").write_text('id,description,Tags\na,Greets,"tone; start, tone"\nb,Thanks,\n')
    tagged = Checklist.load("list.csv")
    plain = Checklist([{"id": "a", "description": "Greets"}, {"id": "b", "description": "Thanks"}])
    assert [item.tags for item in tagged.items] == [("tone", "start"), ()]
    assert tagged.version == plain.version
    assert Checklist.from_dict(json.loads(tagged.stored.text)) == tagged
    assert "tags" not in plain.stored.text


def test_tags_must_be_texts():
    with pytest.raises(InputError, match="tags of item '1' must be a list"):
        Checklist.of_criteria([{"criterion": "Greets", "tags": {"axis": "tone"}}])
