import asyncio
import json
import socket
import uuid
from collections import Counter

import pytest
from aiohttp import web

import evenhand
from evenhand import HttpTarget, InputError, JudgeError, compare_targets, score_file
from harness.agent import Stream, events

ROWS = [{"input": f"q{n}", "expected": f"q{n}"} for n in range(20)]
KEY = "agent-9fK2xQ7mVb4LcZ81"


def scored(target, rows=ROWS[:1], metric=lambda output: 1, **options):
    return score_file(rows, metric, targets={"live": target}, **options)


def case_of(agent, reply, **options):
    agent.handler = lambda asked: reply
    return next(iter(scored(HttpTarget(agent.url, **options)).cases)).case


def test_a_bare_url_gets_the_input_the_messages_and_a_session_for_each_trial(agent):
    agent.latency = 0.05
    result = scored(f"{agent.url}/chat", ROWS, "exact_match", trials=2)
    assert (result.metrics["exact_match"].mean.estimate, len(agent.calls)) == (1, 40)
    first = agent.calls[0]
    assert first.body["messages"] == [{"role": "user", "content": first.body["input"]}]
    assert (first.method, first.headers["content-type"]) == ("POST", "application/json")
    assert len({uuid.UUID(call.body["session"]) for call in agent.calls}) == 40
    assert result.targets["live"].latency_p50 >= 0.05


def test_values_keep_their_types_in_the_body_and_are_escaped_in_the_url(agent, monkeypatch):
    monkeypatch.setenv("HOME_TOWN", "Zug")
    monkeypatch.setenv("SIGN", "a+b&c {input}")
    text = 'Say "hi"\n{tier} ${HOME_TOWN} & é/?#%41'
    row = {"question": text, "Tier": 2, "tags": ["a"], "note": None}
    body = {"q": "{input}", "n": ["{tier}", "{tags}", "{note}", 7], "say": "Tier {tier}{note}: {{reply}} { a }"}
    agent.handler = lambda asked: "Fine."
    url = agent.url + "/{question}/x?q={input}&sign=${SIGN}"
    scored(HttpTarget(url, body=body, headers={"X-Town": "${HOME_TOWN}-{tier}"}), [row])
    (call,) = agent.calls
    assert call.body == {"q": text, "n": [2, ["a"], None, 7], "say": "Tier 2: {reply} { a }"}
    assert (call.query, call.headers["x-town"]) == ({"q": text, "sign": "a+b&c {input}"}, "Zug-2")
    assert call.path.count("/") == 2 and call.path.endswith("%2F%3F%23%2541/x")


def test_a_get_has_no_body(agent):
    agent.handler = lambda asked: asked.query["q"]
    assert next(scored(HttpTarget(agent.url + "?q={input}", method="get"), metric="exact_match").results())["passed"]
    assert (agent.calls[0].method, agent.calls[0].body) == ("GET", None)


def test_a_recorded_conversation_is_sent_whole_or_refused(agent):
    said = [{"role": role, "content": f"{role} {n}"} for n, role in enumerate(("system", "user", "assistant", "user"))]
    scored(agent.url, [{"messages": said}])
    assert (agent.calls[0].body["input"], agent.calls[0].body["messages"]) == ("user 3", said)
    with pytest.raises(InputError, match="row 1: it has earlier turns"):
        scored(HttpTarget(agent.url, body={"text": "{input}"}), [{"messages": said}])


def test_paths_find_each_field(agent):
    reply = {"data": {"text": "Nine.", "docs": [{"t": "A"}, {"t": "B"}]}, "steps": [], "usd": 0.01, "id": 7}
    agent.handler = lambda asked: reply
    target = HttpTarget(agent.url, output="data.text", context="data.docs[].t", trajectory="steps", cost="usd")
    result = scored(target)
    case = next(iter(result.cases)).case
    assert (case.output, case.context, case.trajectory, case.metadata) == ("Nine.", ["A", "B"], [], {})
    assert result.targets["live"].cost == 0.01


def chunk(text):
    return {"choices": [{"delta": {"content": text}}], "error": None}


@pytest.mark.parametrize(
    ("reply", "path", "output"),
    [
        ("Nine é.", None, "Nine é."),
        ('{"a": 1}', "@", '{"a": 1}'),
        ("", None, ""),
        (lambda: web.Response(body="é".encode("latin-1"), content_type="text/html", charset="latin-1"), None, "é"),
        (lambda: web.json_response("Nine."), None, "Nine."),
        ({"output": "Nine."}, None, "Nine."),
        ({"choices": [{"message": {"role": "assistant", "content": "Nine."}}]}, None, "Nine."),
        ('\ufeff{"reply": "Nine."}', "reply", "Nine."),
        ({"intent": "open"}, "@", '{"intent": "open"}'),
        ({"safe": False}, "safe", "false"),
        (events("At", " 9", "", "00"), None, "At 900"),
        (events('"At"', '"\\n9"', name="token"), "event == 'token' && data", "At\n9"),
        (events(chunk("At "), chunk(None), chunk("9"), "[DONE]"), "choices[0].delta.content", "At 9"),
        (Stream([b"\xef\xbb\xbfdata: caf\xc3", b"\xa9\r", b"\ndata:b\r\n\r\n: ping\n\n"]), None, "café\nb"),
        (Stream(["event: think\ndata: Hm\n\nevent: say\ndata: 9\n\n"]), "event == 'say' && data", "9"),
        (Stream(['data: {"t": "At "}\n\ndata: {"t": "9"}']), "t", "At 9"),
        (events("{", '"a', '": 1}'), None, '{"a": 1}'),
        (Stream(['{"t": "At "}\n{"t"', ': "9"}\n'], "application/x-ndjson"), "t", "At 9"),
    ],
)
def test_json_text_and_streams_are_read(agent, reply, path, output):
    assert case_of(agent, reply() if callable(reply) else reply, output=path).text("output") == output


@pytest.mark.parametrize("path", ["none[].call", "steps[].call", "steps[?type == 'tool']", "steps[].other || `[]`"])
def test_a_path_may_rightly_find_no_step(agent, path):
    reply = {"t": "a", "none": [], "steps": [{"type": "thought", "call": None}]}
    assert case_of(agent, reply, output="t", trajectory=path).trajectory == []


def test_a_stream_gathers_its_context_and_its_steps(agent):
    reply = events({"docs": ["A"]}, {"step": {"name": "look"}}, {"docs": ["B"], "t": "9"}, {"step": {"name": "say"}})
    case = case_of(agent, reply, output="t", context="docs", trajectory="step")
    assert (case.context, case.trajectory) == (["A", "B"], [{"name": "look"}, {"name": "say"}])


@pytest.mark.parametrize(
    ("reply", "options", "said"),
    [
        ({"reply": "Nine o'clock.", "id": "7"}, {}, r'with `output="PATH"`. It has text at reply \(.* and id'),
        ({"reply": "Nine."}, {"output": "answer"}, "'answer', finds nothing. It has text at reply"),
        ({"reply": "Nine."}, {"output": "reply", "trajectory": "steps"}, "'steps', finds nothing"),
        ({"reply": "Nine.", "usd": "free"}, {"output": "reply", "cost": "usd"}, "no number of dollars"),
        ("Nine.", {"output": "reply"}, "is not JSON: 'Nine.'"),
        (events(chunk("9"), "[DONE]"), {}, r"It has text at .*choices\[0\].delta.content"),
        (Stream(["event: think\ndata: Hm\n\ndata: 9\n\n"]), {}, "Say where the answer is"),
        (Stream(["<!DOCTYPE html><p>Sign in"], "text/html"), {}, "is a web page"),
        (Stream([b"\xff\xd8"], "image/jpeg"), {}, "is not text"),
        (events("Half", {"error": {"message": "Oops"}}), {}, "ended in an error: Oops"),
        (events({"t": "Half"}, {"type": "RUN_ERROR", "message": "Oops"}), {"output": "t"}, "ended in an error"),
        (Stream(['data: {"t": "a"}\n\ndata: {"t": "b']), {"output": "t"}, "cut short"),
        (Stream(['{"t": "a"}\n{"t": "b'], "application/x-ndjson"), {"output": "t"}, "cut short"),
        ({"t": "a", "steps": [{"name": "b"}]}, {"output": "t", "trajectory": "steps[].call"}, "no 'call'"),
        ({"t": "a", "steps": [{"type": "b"}]}, {"output": "t", "trajectory": "steps[?typ == 'b']"}, "no 'typ'"),
        ({"reply": "a"}, {"output": "{t: replly}"}, "no 'replly'"),
        (Stream(["x" * 1_000_000] * 17, "text/plain"), {}, "over the limit"),
    ],
)
def test_a_reply_that_would_be_misread_stops_the_job(agent, reply, options, said):
    with pytest.raises(InputError, match=said):
        case_of(agent, reply, **options)


@pytest.mark.parametrize(
    ("reply", "attempts", "score", "said"),
    [
        (lambda: web.Response(status=500, text="q3"), 1, 0, "status 500: q3"),
        (lambda: web.json_response({"detail": "Too long"}, status=422), 1, 0, "status 422: Too long"),
        (lambda: asyncio.sleep(5), 1, 0, "no output in 1 s"),
        (lambda: web.Response(status=429), 4, None, "status 429"),
        (lambda: web.Response(status=429, headers={"Retry-After": "3600"}), 1, None, "status 429"),
        (lambda: web.Response(status=503, headers={"Retry-After": "0"}), 4, None, "status 503"),
        (lambda: web.Response(status=503), 1, None, "status 503"),
        (lambda: web.Response(status=502), 1, None, "status 502"),
        (lambda: web.Response(status=401), 1, None, "status 401"),
        (lambda: web.Response(status=307, headers={"Location": "/chat/?code=1"}), 1, None, "redirects to /chat/, "),
        (lambda: events("q3", end="drop"), 1, None, "broke off"),
    ],
)
def test_an_error_is_never_an_answer_and_is_retried_only_if_it_had_no_effect(agent, reply, attempts, score, said):
    agent.handler = lambda asked: reply() if asked.body["input"] == "q3" else asked.body["input"]
    with evenhand.run(timeout=1 if "no output" in said else 30):
        result = list(scored(agent.url, ROWS, "exact_match").results())[3]
    assert (len(agent.calls) - 19, result["score"]) == (attempts, score)
    assert said in (result["error"] or result["reason"])


def test_a_retry_waits_as_long_as_it_is_told_and_its_wait_is_latency(agent):
    agent.script(web.Response(status=429, headers={"Retry-After": "1"}), "q0")
    result = scored(agent.url, metric="exact_match")
    assert result.metrics["exact_match"].mean.estimate == 1 and result.targets["live"].latency_p50 >= 1
    assert agent.calls[0].body == agent.calls[1].body


def test_a_service_that_is_down_is_inconclusive_and_its_address_is_not_shown(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # It is ours, and does not listen.
        monkeypatch.setenv("AGENT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(JudgeError, match="cannot be reached: connection refused") as raised:
            score_file(ROWS, "exact_match", targets="${AGENT_URL}/chat")
    assert "The target ${AGENT_URL}/chat gave nothing" in str(raised.value) and "127.0" not in str(raised.value)


def test_outputs_are_never_cached_and_unchanged_ones_are_not_judged_again(agent, server):
    for _ in range(2):
        scored(agent.url, ROWS, "answer_relevance", judge="gpt-4o-mini")
    assert (len(agent.calls), len(server.calls)) == (40, 20)


def test_one_trials_cookie_never_reaches_another(agent):
    agent.handler = lambda asked: web.Response(text="Hi", headers={"Set-Cookie": "user=1"})
    with evenhand.run(max_concurrency=1):
        scored(agent.url.replace("127.0.0.1", "localhost"), ROWS[:3])
    assert [call.headers.get("cookie") for call in agent.calls] == [None] * 3


def test_the_environments_proxy_is_used_unless_the_host_is_exempt(agent, server, monkeypatch):
    monkeypatch.setenv("http_proxy", agent.url)
    monkeypatch.setenv("no_proxy", "")
    scored(f"{server.url}/chat")
    assert agent.calls[0].headers["host"] in server.url
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(InputError, match="status 404"):
        scored(f"{server.url}/chat")


@pytest.mark.parametrize(
    ("url", "options", "row", "said"),
    [
        ("${ABSENT}/chat", {}, {}, "in its url: the environment variable ABSENT is not set"),
        ("", {"headers": {"A": "${ABSENT}"}}, {}, "in its headers: the environment variable ABSENT"),
        ("", {"body": {"q": "{inptu}"}}, {}, r"in its body: \{inptu\} is not in .* Did you mean 'input'"),
        ("", {"body": {"q": "{{input}}"}}, {}, "the same request for every case"),
        ("", {"output": "a..b"}, {}, "in its output: 'a..b' is not a JMESPath"),
        ("", {"method": "PSOT"}, {}, "Did you mean 'POST'"),
        ("chat", {}, {}, "must look like http"),
        ("{url}{input}", {}, {}, "cannot choose the host"),
        ("{url}/{input}/x", {}, {"input": ".."}, "row 2: .* cannot be in the path"),
        ("", {"headers": {"A": "{input}"}}, {"input": "a\r\nB: c"}, "row 2: the header A would hold a line break"),
        ("", {}, {"input": None, "id": "b"}, "row 2: live needs `input`"),
    ],
)
def test_a_mistake_is_refused_before_any_request(agent, url, options, row, said):
    with pytest.raises(InputError, match=said):
        scored(HttpTarget(url.replace("{url}", agent.url) or agent.url, **options), [ROWS[0], ROWS[1] | row])
    assert not agent.calls


def test_a_metric_that_needs_what_no_path_finds_is_refused_first(agent):
    with pytest.raises(InputError, match="no 'context' column"):
        scored(HttpTarget(agent.url, output="reply"), metric="faithfulness", judge="gpt-4o")
    assert not agent.calls


def test_no_variable_or_key_is_stored_shown_or_judged(cli, agent, server, write, project, monkeypatch):
    values = {"AGENT_URL": agent.url, "SIGN": "lettersonly", "TENANT": "acme-north-2"}
    for name, value in values.items():
        monkeypatch.setenv(name, value)

    def echo(asked):
        text = json.dumps([f"http://{asked.headers['host']}", asked.headers["authorization"], asked.query])
        text += asked.headers["x-api-key"]
        return web.Response(status=400, text=asked.headers["host"] + text) if asked.body["input"] == "q3" else text

    agent.handler = echo
    target = ["--target", "${AGENT_URL}/chat?tenant=${TENANT}"]
    target += ["--header", "Authorization: Bearer ${SIGN}", "--header", f"X-Api-Key: {KEY}"]
    ran = cli("score", "questions.jsonl", *target, "--rubric", "Polite?", "--judge", "gpt-4o", "--output", "out.csv")
    assert (ran.code, agent.calls[0].headers["authorization"]) == (0, "Bearer lettersonly")
    assert cli("report", "--output", "report.html").code == 0
    seen = ran.out + ran.err + "".join(call.user for call in server.calls) + repr(HttpTarget(KEY, headers={"a": KEY}))
    seen += "".join(path.read_bytes().decode("latin-1") for path in project.rglob("*") if path.is_file())
    assert "${TENANT}" in server.calls[0].user
    assert [value for value in (*values.values(), agent.url[7:], KEY) if value in seen] == []


def test_the_flags_go_to_every_url_or_to_the_one_that_they_name(cli, agent, write):
    write({"new.json": '{"text": "{input}"}'})
    agent.handler = lambda asked: {"reply": asked.body.get("message", "?"), "v2": asked.body.get("text")}
    ran = cli(
        *("compare", "questions.jsonl", "--metric", "exact_match", "--json"),
        *("--target", f"{agent.url}/old?key=1", "--target", f"new={agent.url}/new"),
        *("--body", "new=@new.json", "--body", '{"message": "{input}"}'),
        *("--reply", "output=reply", "--reply", "new=output=v2"),
        *("--header", "X-Both: a=b", "--header", "new=X-Own: 1"),
    )
    assert {name: each["scores"]["exact_match"]["estimate"] for name, each in ran.json["targets"].items()} == {
        f"{agent.url[7:]}/old": 1,
        "new": 1,
    }
    sent = Counter((call.path, call.headers["x-both"], call.headers.get("x-own")) for call in agent.calls)
    assert sent == {("/old", "a=b", None): 20, ("/new", "a=b", "1"): 20}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--body", '{"a": {input}}'], "placeholder goes in quotes"),
        (["--header", KEY], "a name, a colon and a value"),
        (["--header", "lvie=A: b"], "Did you mean 'live'"),
        (["--reply", "reply"], "as in --reply output=reply"),
        (["--reply", "outptu=reply"], "Did you mean 'output'"),
    ],
)
def test_a_bad_flag_is_explained(cli, agent, write, options, said):
    ran = cli("score", "questions.jsonl", "--metric", "exact_match", "--target", f"live={agent.url}", *options)
    assert (ran.code, agent.calls) == (2, []) and said in ran.err and KEY not in ran.err


def test_a_dry_run_sends_nothing(agent):
    with evenhand.run(dry_run=True) as run, pytest.warns(evenhand.EvenhandWarning):
        compare_targets(ROWS, {"a": agent.url, "b": agent.url}, "answer_relevance", "gpt-4o")
    assert (agent.calls, run.estimate.to_dict()["calls"]) == ([], 40)
