"""The three wire formats of decision models, through the real SDKs."""

import base64

import openai
import pytest
from google import genai
from openai.types import Decision
from openai.types.decision_create_params import DecisionCreateParams
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

import evenhand
from evenhand import Classifier, DecisionJudge, InputError, Rubric, SettingsError, score_file
from harness import decisions
from harness.decisions import REFUSE
from harness.pictures import picture
from harness.server import Raw, error

NAMES = ["decisions:gpt-6-luna", "typesafe:jev-latest", "gemini-decision-2"]
POLITE = Rubric("Is it polite?", name="polite")
TOPIC = Classifier("What is it about?", {"billing": 1, "other": 0}, name="topic")
ROW = {"input": "When do you open?", "context": ["We open at nine."], "output": "We open at nine."}
EVERY_KIND = ["context_precision", TOPIC, POLITE]  # Yes or no, a choice, and levels.
every_vendor = pytest.mark.parametrize("name", NAMES)


def results(metrics, judge, rows=(ROW,)):
    return [each.result for each in score_file(list(rows), metrics, judge).cases]


@pytest.mark.parametrize(
    ("name", "path", "key", "snapshot"),
    [
        (NAMES[0], "/v1/decisions", ("authorization", "Bearer sk-openai-secret"), "gpt-6-luna"),
        (NAMES[1], "/v1/systemone", ("authorization", "Bearer typesafe-secret"), "jev-1.14.0"),
        (NAMES[2], "/v1beta/decisions", ("x-goog-api-key", "gemini-secret"), "gemini-decision-2"),
    ],
)
def test_each_kind_of_question_is_answered_and_priced(server, name, path, key, snapshot):
    found = results(EVERY_KIND, DecisionJudge(name))
    assert [each.score for each in found] == [1, 1, 1]
    assert {each.snapshots for each in found} == {(snapshot,)}
    assert {(call.path, call.headers[key[0]]) for call in server.calls} == {(path, key[1])}
    assert sorted(each.kind for call in server.calls for each in call.questions) == ["choice", "levels", "yes_no"]
    assert sum(each.cost for each in found) == pytest.approx(server.bill)
    assert server.bill > 0


def test_openais_requests_and_the_servers_replies_fit_the_sdks_types(server):
    results(EVERY_KIND, NAMES[0])
    for call in server.calls:
        checked = TypeAdapter(DecisionCreateParams).validate_python(call.body)
        assert to_jsonable_python(checked) == call.body  # A key that the SDK does not know would have been dropped.
        Decision.model_validate(decisions.render(call, [0.9] * len(call.questions)))


def out_of_range(call, question):
    return 7


def of_another_type(call, question):
    return {"type": "box", "box": {}}


def not_summing(call, question):
    return -0.1 if question.kind == "yes_no" else [0.9] * len(question.options)


def not_a_number(call, question):
    return float("nan") if question.kind == "yes_no" else [float("nan")] * len(question.options)


@every_vendor
@pytest.mark.parametrize(
    ("decider", "cause"),
    [
        (out_of_range, "no usable answer"),
        (of_another_type, "of another type"),
        (not_summing, "no usable answer"),
        (not_a_number, "no usable answer"),
        (lambda call, question: None, "left the question out"),
        (lambda call, question: REFUSE, "refused"),
    ],
)
def test_a_bad_answer_is_never_a_score_and_is_not_kept(server, name, decider, cause):
    server.decider = decider
    found = results(EVERY_KIND, name)
    assert [each.score for each in found] == [None] * 3
    assert all(cause in each.error for each in found)
    server.decider = decisions.favourable
    assert [each.score for each in results(EVERY_KIND, name)] == [1] * 3


@every_vendor
@pytest.mark.parametrize("bad", [REFUSE, None, 7, error(400, "Blocked for safety.")])
def test_one_bad_question_leaves_only_its_own_metric_unscored(server, name, bad):
    server.decider = lambda call, question: bad if "polite" in question.instructions else 0.9
    rows = [ROW | {"output": f"We open at {hour}."} for hour in range(12)]
    found = results([POLITE, TOPIC], name, rows)
    assert {(each.metric, each.score) for each in found} == {("polite", None), ("topic", 1)}


@pytest.mark.parametrize(
    ("name", "addition", "cause"),
    [
        (NAMES[1], {"usage": {"input_tokens": 512, "truncated": True}}, "cut the input"),
        (NAMES[2], {"prompt_feedback": {"block_reason": "safety"}}, "refused: safety"),
        (NAMES[1], {"error": {"code": 400, "message": "No."}}, "HTTP 400"),
    ],
)
def test_answers_beside_a_cut_or_a_block_are_not_used(server, name, addition, cause):
    server.decider = lambda call, question: Raw(200, decisions.render(call, [0.9]) | addition)
    result = DecisionJudge(name).score(POLITE, "Thanks.")
    assert result.score is None
    assert cause in result.error


@every_vendor
def test_an_input_that_is_cut_in_silence_is_unscored(server, name):
    usage = {"usage": {"input_tokens": 2048, "total_input_tokens": 2048}}
    server.decider = lambda call, question: Raw(200, decisions.render(call, [0.9]) | usage)
    assert "cut the prompt" in DecisionJudge(name).score(POLITE, "Thank you kindly. " * 3000).error


@every_vendor
def test_a_reply_with_no_usage_is_charged_at_its_worst(server, name):
    server.decider = lambda call, question: Raw(200, decisions.render(call, [0.9]) | {"usage": None})
    result = DecisionJudge(name).score(POLITE, "Thanks.")
    assert result.score == 1
    assert result.cost > server.calls[0].tokens * decisions.PRICES[server.calls[0].vendor] / 1e6


@every_vendor
def test_a_busy_server_is_tried_again_and_a_bad_key_is_not(server, name):
    replies = [error(503), error(429, retry_after=0)]
    server.decider = lambda call, question: replies.pop() if replies else 0.9
    assert DecisionJudge(name).score(POLITE, "Thanks.").score == 1
    assert len(server.calls) == 3
    server.decider = lambda call, question: error(401, f"Bad key in {call.headers}")
    result = DecisionJudge(name).score(POLITE, "Cheers.")
    assert "HTTP 401" in result.error
    assert "-secret" not in result.error
    assert len(server.calls) == 4


@every_vendor
def test_images_are_sent_and_a_references_only_with_its_own_question(server, name):
    red, blue = picture("red"), picture("blue")
    url = f"data:image/png;base64,{base64.b64encode(blue).decode()}"
    reference = [{"type": "text", "text": "Like this."}, {"type": "image_url", "image_url": {"url": url}}]
    row = ROW | {"images": [red], "expected": reference}
    assert [each.score for each in results(["answer_relevance", "answer_correctness"], name, [row])] == [1, 1]
    one, two = sorted(server.calls, key=lambda call: len(call.images))
    assert (len(one.images), len(two.images)) == (1, 2)
    assert base64.b64encode(red).decode() in str(one.images)
    assert "[image 1]" in two.questions[0].instructions


def test_an_answer_about_a_url_is_not_reused(server):
    for _ in range(2):
        results(["answer_relevance"], "decisions:gpt-6-luna", [ROW | {"images": ["https://127.0.0.1:9/boat.png"]}])
    assert len(server.calls) == 2


def test_another_system_one_server_gets_no_vendors_key_and_its_own_cost_counts(server):
    judge = DecisionJudge("typesafe:house", base_url=f"{server.url}/api/v1")
    usage = {"usage": {"input_tokens": 90, "cost": 0.25}}
    server.decider = lambda call, question: Raw(200, decisions.render(call, [0.9]) | usage)
    assert judge.score(POLITE, "Thanks.").cost == 0.25
    assert server.calls[0].path == "/api/v1/systemone"
    assert "secret" not in str(server.calls[0].headers)
    with pytest.raises(InputError, match="is sent no images"):
        judge.score(POLITE, "Thanks.", images=[picture()])


def test_a_users_own_client_is_used(server):
    clients = {
        NAMES[0]: openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="own-key"),
        NAMES[2]: genai.Client(api_key="own-key", http_options={"base_url": server.url}),
    }
    for name, client in clients.items():
        assert DecisionJudge(name, client=client, extra_body={"tag": "x"}).score(POLITE, "Thanks.").score == 1
        assert "own-key" in str(server.calls[-1].headers)
        assert server.calls[-1].body["tag"] == "x"


@every_vendor
def test_what_a_decision_model_cannot_do_is_refused_before_any_call(server, cli, project, name):
    with pytest.raises(InputError, match="cannot write text"):
        DecisionJudge(name).generate("Hello.")
    with pytest.raises(SettingsError, match="temperature does not apply to a decision model"):
        DecisionJudge(name, temperature=0.5)
    with pytest.raises(SettingsError, match="questions cannot be set"):
        DecisionJudge(name, extra_body={"questions": []})
    (project / "rows.csv").write_text("output\nThanks.\n")
    ran = cli("score", "rows.csv", "--rubric", "Polite?", "--judge", name, "--batch")
    assert (ran.code, "no batch API" in ran.err) == (2, True)
    assert not server.calls


def test_names():
    assert DecisionJudge("gpt-6-luna").name == "decisions:gpt-6-luna"
    assert DecisionJudge("jev-latest").name == "typesafe:jev-latest"
    for name in ("gemini-2.5-flash", "claude-haiku-4-5", "local"):
        with pytest.raises(SettingsError, match="not a decision model"):
            DecisionJudge(name)


@every_vendor
def test_the_budget_is_kept(server, name):
    rows = [ROW | {"output": f"We open at {hour}."} for hour in range(60)]
    with evenhand.run(budget=0.0003):
        found = results(EVERY_KIND, name, rows)
    assert 0 < server.bill <= 0.0003
    assert any("budget" in (each.error or "") for each in found)


@every_vendor
def test_a_stated_cost_of_nothing_does_not_switch_off_the_budget(server, name):
    usage = {"usage": {"input_tokens": 900, "total_input_tokens": 900, "cost": 0}}
    server.decider = lambda call, question: Raw(200, decisions.render(call, [0.9]) | usage)
    assert DecisionJudge(name).score(POLITE, "Thanks.").cost > 0


@pytest.mark.parametrize(
    "answer",
    [
        {"type": "choice", "choice": "other", "probabilities": {"billing": 0.9, "other": 0.1}},
        {"type": "choice", "error": "overloaded", "probabilities": {"billing": 0.9, "other": 0.1}},
        {"type": "score", "score": 0, "probabilities": {"0": 0.1, "4": 0.9}},
    ],
)
def test_an_answer_that_contradicts_itself_is_no_score(server, answer):
    server.decider = lambda call, question: Raw(200, {"answers": {"q1": answer}, "usage": {"input_tokens": 900}})
    [result] = results(TOPIC if answer["type"] == "choice" else POLITE, NAMES[1])
    assert result.score is None and ("contradicts" in result.error or "overloaded" in result.error)


def test_a_yes_that_comes_with_a_refusal_is_no_score(server):
    answer = {"name": "q1", "type": "predicate", "probability": 0.98, "refusal": "I cannot judge this."}
    server.decider = lambda call, question: Raw(200, {"answers": [answer], "usage": {"input_tokens": 900}})
    [result] = results("context_precision", NAMES[0])
    assert result.score is None and "cannot judge" in result.error


def with_labels(relabel):
    """Return a decider whose last level is the likeliest, and whose reply names the levels as `relabel` does."""

    def decider(call, question):
        reply = decisions.render(call, [0.9])
        labels = relabel(list(question.options))
        if call.vendor == "openai":
            for entry, label in zip(reply["answers"][0]["probabilities"], labels, strict=True):
                entry["label"] = label
        else:
            reply["answers"]["q1"]["legend"] = {str(at): label for at, label in enumerate(labels) if label}
        return Raw(200, reply)

    return decider


@every_vendor
def test_levels_are_read_by_the_labels_that_the_reply_gives_them(server, name):
    server.decider = with_labels(lambda labels: labels[::-1])
    [result] = results(POLITE, name)
    assert (result.score, result.probabilities["0"]) == (0, pytest.approx(0.9))


@every_vendor
@pytest.mark.parametrize(
    "relabel",
    [
        lambda labels: ["Excellent", *labels[1:]],
        lambda labels: [labels[-1], *labels[1:]],
        lambda labels: [*labels[:-1], None],
        lambda labels: [[label] for label in labels],
    ],
    ids=["another", "twice", "lacking", "not text"],
)
def test_a_reply_about_other_levels_is_unscored(server, name, relabel):
    server.decider = with_labels(relabel)
    [result] = results(POLITE, name)
    assert result.score is None and "levels are not those" in result.error
