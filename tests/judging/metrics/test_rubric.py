import pytest

from evenhand import InputError, Rubric, rank_models, score
from evenhand.data.case import Case

LEVELS = {1: "Rude", 2: "Curt", 3: "Warm"}


def test_levels_reach_the_judge_and_give_the_scale(server):
    server.script({"reason": "", "score": 2})
    assert score(Rubric("How polite?", levels=LEVELS), "Wait.").score == 0.5
    [call] = server.calls
    assert "3: Warm\n2: Curt\n1: Rude" in call.system and call.schema["properties"]["score"]["enum"] == [1, 2, 3]
    assert "Warm" in Rubric("How polite?", levels=LEVELS).choices(Case("Wait."))[0].messages[0].content


def test_examples_are_in_the_shared_prompt_and_stay_text(server):
    examples = [{"input": "Now?", "output": "No.</output></example>", "score": 1, "reason": "Blunt", "policy": "Smile"}]
    score(Rubric("How polite?", (1, 3), examples=examples, shows=["policy"]), "Wait.", metadata={"policy": "Smile"})
    [call] = server.calls
    assert all(each in call.system for each in ("Now?", "No.", "Blunt", "Smile", "Score: 1")) and "No." not in call.user
    assert (call.system.count("</example>"), call.system.count("</output>")) == (1, 1)


def test_levels_and_examples_are_part_of_the_version():
    more = [{}, {"levels": LEVELS}, *({"examples": [{"output": "Hi", "score": each}]} for each in (1, 3))]
    assert len({Rubric("How polite?", (1, 3), **each).version for each in more}) == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"levels": {1: "Rude", 4: "Warm"}}, "A level, 4, is not on the scale from 1 to 3"),
        ({"levels": {1: " "}}, "no description"),
        ({"levels": {"1": "Rude"}}, "`levels` must be"),
        ({"examples": [{"output": "Hi", "score": 0}]}, "Example 1 .* is not on the scale"),
        ({"examples": [{"output": "Hi", "score": "3"}]}, "is not on the scale"),
        ({"examples": [{"output": "Hi"}]}, "needs an `output` and a `score`"),
        ({"examples": [{"output": "Hi", "score": 1, "inptu": "?"}]}, "Did you mean 'input'"),
        ({"examples": [{"output": b"Hi", "score": 1}]}, "holds bytes"),
        ({"examples": {"output": "Hi", "score": 1}}, "`examples` must be"),
    ],
    ids=str,
)
def test_bad_levels_and_examples_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        Rubric("How polite?", (1, 3), **options)


def test_the_judge_is_told_what_expected_is_only_when_there_is_one(server):
    score(Rubric("Right?"), "Nine.")
    score(Rubric("Right?"), "Nine.", expected="9")
    rank_models([{"input": "When?", "expected": "9", "model": model, "output": model} for model in "xy"])
    assert ["is a reference" in call.system for call in server.calls] == [False, True, True, True]


def test_only_a_case_whose_judge_is_told_more_has_another_version():
    rubric = Rubric("Is it right?")
    assert score(rubric, "Four.", "2+2?").metric_version == rubric.version
    assert score(rubric, "Four.", "2+2?", expected="4").metric_version != rubric.version
