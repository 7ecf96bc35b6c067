"""An aligned judge's file, wherever a judge goes."""

import json
import os

import pytest

import evenhand
from evenhand import CascadeJudge, ConsensusJudge, EvenhandError, InputError, OpenAIJudge, Rubric, load_judge
from evenhand.judging.judges.aligned import Adjustments, AlignedJudge, AlignedQuestion
from evenhand.judging.judges.saved import write_judge
from evenhand.pytest_plugin.check import Checker

PAIRS = {"question": {}}


@pytest.fixture
def saved(shop, project):
    return lambda name="judge.json", **changes: shop.judge_file(project / name, **changes)


def passes(shop, judge):
    return [evenhand.score(Rubric(shop.rubric), each, judge=judge).passed for each in ("A refund.", "Sorry.")]


def save(base, shop):
    metric = Rubric(shop.rubric)
    write_judge(
        AlignedJudge(base, AlignedQuestion.of(metric), Adjustments(guidelines=shop.rule), base.name_for(metric)),
        "",
        "a.json",
    )


def test_it_scores_by_name_by_path_in_a_panel_and_in_a_check(saved, shop, project):
    name = saved()
    for judge in (name, project / name, ConsensusJudge([name, "gpt-6-sol"], "unanimous"), CascadeJudge(name, name)):
        assert passes(shop, judge) == [False, True]
    with pytest.raises(AssertionError, match=r"scored 0\.00"):
        Checker().score(Rubric(shop.rubric), output="A refund.", judge=name)


def test_the_settings_find_it_from_any_folder(saved, shop, project, monkeypatch):
    table = f'[tool.evenhand]\njudge_model = "{saved()}"\njudges.strict = {{ model = "judge.json", threshold = 0.95 }}'
    (project / "pyproject.toml").write_text(table)
    (project / "tests").mkdir()
    monkeypatch.chdir(project / "tests")
    assert (passes(shop, None), passes(shop, "strict")) == ([False, True], [False, False])


def test_it_ranks_compares_and_is_audited(saved, shop, cli):
    judge = ["--judge", saved(**PAIRS), "--json"]
    answers = [
        {"prompt": f"Q{n}", "model": each, "output": f"A {each}."} for n in range(12) for each in ("refund", "no")
    ]
    assert cli("rank", shop.write(answers), *judge).json["best_model"] == "no"
    assert cli("compare", "labels.csv", *judge).json["verdict"] == "better"
    assert cli("audit", shop.write(shop.pairs()), *judge).json["judges"]["judge.json"]["accuracy"] == 1


def test_it_is_probed(saved, shop, cli, server):
    ran = cli("probe", shop.write(shop.outputs(20)), "-n", 10, "--rubric", shop.rubric, "--judge", saved(), "--json")
    assert (ran.code, bool(ran.json["probes"])) == (0, True)
    assert all(shop.rule in call.system and "memo-" not in call.user for call in server.calls)


def test_the_gate_does_not_compare_across_alignments(saved, shop, cli):
    def report(**learnt):
        cli("score", shop.write(shop.outputs(4)), "--rubric", shop.rubric, "--judge", saved(learnt=learnt))
        return cli("report", "--format", "markdown").out

    report(guidelines="Be fair.")
    assert cli("baseline", "save").code == 0
    assert "judged by" not in report(guidelines="Be fair.")
    assert "judged by openai:gpt-6-luna aligned" in report(guidelines=shop.rule)
    assert "judged by" in report(guidelines="Be fair.", calibration=[[0, 0], [1, 0.5]])


def test_a_file_that_is_aligned_again_is_read_again(saved, shop):
    assert passes(shop, saved(learnt={})) == [True, True]
    assert passes(shop, saved()) == [False, True]


@pytest.mark.parametrize(
    ("changes", "command", "cause"),
    [
        (
            {},
            ["score", "--rubric", "Is it short?"],
            "'Is it a good reply?', so it cannot judge the rubric 'Is it short",
        ),
        ({}, ["score", "--metric", "answer_relevance"], "cannot judge answer_relevance"),
        ({}, ["rank"], "cannot judge pairs"),
        (PAIRS, ["score", "--metric", "answer_relevance"], "aligned on pairs, so"),
        (PAIRS, ["rank", "--criteria", "Shorter?"], "cannot judge pairs by the criteria 'Shorter?'"),
        (
            {"question": {"metric": "answer_relevance", "metric_version": "0"}},
            ["score", "--metric", "answer_relevance"],
            "another version of it",
        ),
        (
            PAIRS | {"judge": "gpt-6-sol"},
            ["rank"],
            "aligned with openai:gpt-6-luna, and its judge is now openai:gpt-6-s",
        ),
    ],
)
def test_another_question_or_model_is_refused_before_any_call(changes, command, cause, saved, shop, cli, server):
    answers = shop.write([{"prompt": "Well?", "model": each, "output": each} for each in "ab"])
    ran = cli(*command, answers, "--judge", saved(**changes))
    assert (ran.code, server.calls) == (2, [])
    assert cause in ran.err


def test_a_panel_made_in_python_is_saved_with_its_options_and_no_key(shop, project, server):
    cheap = OpenAIJudge("gpt-6-luna", reasoning_effort="low", api_key="sk-secret-0123456789")
    base = CascadeJudge(ConsensusJudge([cheap, "claude-haiku-5-5"], "weighted_average", [2, 1]), "gpt-6-sol", 0.15)
    save(base, shop)
    assert "secret" not in (project / "a.json").read_text()
    assert passes(shop, "a.json") == [False, True]
    assert {call.body.get("reasoning_effort") for call in server.calls if call.model == "gpt-6-luna"} == {"low"}


@pytest.mark.parametrize("option", ["base_url", "headers", "extra_body"])
def test_a_judge_with_its_own_route_is_not_saved_nor_replaced_by_the_vendors(option, shop, project, server):
    url = os.environ["OPENAI_BASE_URL"].replace("//", "//me:secret-0123456789@")
    base = OpenAIJudge("gpt-6-luna", **{option: url if option == "base_url" else {"X-Api-Key": "secret-0123456789"}})
    save(base, shop)
    text = (project / "a.json").read_text()
    assert ("secret" in text, "127.0.0.1" in text) == (False, False)
    with pytest.raises(InputError, match="load_judge"):
        passes(shop, "a.json")
    assert passes(shop, load_judge("a.json", base)) == [False, True]


def test_a_named_judge_is_saved_by_its_name_alone(shop, project, cli, server):
    url = os.environ["OPENAI_BASE_URL"]
    (project / "pyproject.toml").write_text(f'[tool.evenhand.judges.house]\nmodel = "mine"\nbase_url = "{url}"')
    cli("align", shop.write(shop.outputs()), "--rubric", shop.rubric, "--judge", "house", "--output", "a.json")
    text = (project / "a.json").read_text()
    assert (json.loads(text)["judge"], url in text) == ("house", False)
    assert passes(shop, "a.json") == [False, True]


@pytest.mark.parametrize("option", ["base_url", "azure_endpoint", "api_key_env", "headers", "region", "extra_body"])
def test_a_file_cannot_say_where_requests_go(option, saved, shop, server):
    model = {"model": "gpt-6-luna", option: {} if option in ("headers", "extra_body") else server.url}
    for judge in (model, {"judges": ["gpt-6-luna", model]}):
        with pytest.raises(InputError, match="is damaged: judge"):
            passes(shop, saved(judge=judge))
    assert not server.calls


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "from a newer evenhand"),
        ({"format": "evenhand-baseline"}, "not a saved judge"),
        ({"judge": "os:system"}, "Unknown judge 'os:system'"),
        ({"judge": "judge.json"}, "contains itself"),
        ({"judge": {"model": "judge.json"}}, "contains itself"),
        ({"judge": {"model": "gpt-6-luna", "margin": 0.1}}, "margin"),
        ({"judge": "absent.json"}, "Cannot read"),
        ({"learnt": {"calibration": [[0, 1], [1, 0]]}}, "never fall"),
        ({"learnt": {"calibration": [[0, 0], [1, 2]]}}, "within 0 to 1"),
        ({"learnt": {"calibration": [[0, 0], [1, float("nan")]]}}, "within 0 to 1"),
        ({"learnt": {"threshold": 7}}, "learnt.threshold"),
        ({"learnt": {"guideline": "A slip."}}, "learnt.guideline"),
    ],
)
def test_a_damaged_file_is_refused(changes, cause, saved):
    with pytest.raises(EvenhandError, match=cause):
        load_judge(saved(**changes))


def test_the_released_format_still_opens_and_judges(request, server):
    """If this fails on the rubric's version, a change of wording has made users align their judges again."""
    judge = load_judge(request.path.parents[3] / "store" / "released" / "judge-1.json")
    result = judge.score(Rubric("Is it a good reply?"), "Sorry.")
    assert (result.score, result.passed, result.threshold) == (pytest.approx(0.4), False, 0.6)
    assert all("offers a refund" in call.system and "Have a refund" in call.system for call in server.calls)
    assert sorted(call.model for call in server.calls) == ["gpt-6-luna", "gpt-6-sol"]
