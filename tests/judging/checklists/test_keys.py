"""No column or key of a checklist is dropped in silence."""

import json

import pytest

from evenhand import Checklist, InputError


@pytest.mark.parametrize(
    ("column", "said"),
    [
        ("Weights", "Unknown column 'Weights'. Did you mean 'weight'?"),
        ("Mandatory", "Unknown column 'Mandatory'. Choose from: .*required"),
        ("Penalty", "Unknown column 'Penalty'.*call it '#Penalty'"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl"])
def test_a_tables_unknown_column_is_an_error_that_names_it(project, column, said, suffix):
    rows = [{"id": "a", "description": "Greets"}, {"id": "b", "description": "Blames", column: -1}]
    texts = {
        "csv": f"id,description,{column}\na,Greets,\nb,Blames,-1\n",
        "json": json.dumps(rows),
        "jsonl": "\n".join(map(json.dumps, rows)),
    }
    (project / f"items.{suffix}").write_text(texts[suffix])
    with pytest.raises(InputError, match=f"items.{suffix}: {said}"):
        Checklist.load(f"items.{suffix}")


def test_a_column_of_remarks_or_an_empty_one_is_let_be(project):
    (project / "items.csv").write_text("id,description,Notes,#Owner,Spare,Weight\na,Greets,Ask Ada,Bo,,2\n")
    assert [(item.id, item.weight) for item in Checklist.load("items.csv").items] == [("a", 2)]


@pytest.mark.parametrize(
    ("item", "said"),
    [
        ({"weight": -1, "Weight": 1}, "both 'weight' and 'Weight'"),
        ({"weight": -1, "weight ": 1}, "'weight' twice"),
        ({"weight": -1, "points": 5}, "both 'weight' and 'points'"),
        ({"criterion": "Thanks"}, "both 'description' and 'criterion'"),
        ({"mandatory": True}, "Unknown key 'mandatory'"),
    ],
)
def test_a_key_that_is_unknown_or_would_replace_another_is_an_error(item, said):
    with pytest.raises(InputError, match=said):
        Checklist.of_criteria(["Greets", {"description": "Blames", **item}])
