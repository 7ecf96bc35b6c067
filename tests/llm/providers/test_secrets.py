"""No secret reaches a file, an output, a log or another origin."""

import base64
import json
import logging
import socketserver
import threading
import tracemalloc
from urllib.parse import quote

import anthropic
import openai
import pytest
from google import genai

import evenhand
from evenhand import AnthropicJudge, GeminiJudge, OpenAIJudge, Rubric
from harness.server import Raw, Say, Server, error
from tests.support.isolation import loopback_only  # noqa: F401

RUBRIC = Rubric("Is it polite?")
KINDS = {"openai": OpenAIJudge, "anthropic": AnthropicJudge, "gemini": GeminiJudge}
MARK = "Zq7"  # In every planted secret, and kept by every way of spelling one but base64.
LOGIN = base64.b64encode(f"ada:pass{MARK}/word+@".encode()).decode()


@pytest.fixture(scope="module")
def _elsewhere():
    server = Server().start()
    yield server
    server.stop()


@pytest.fixture
def elsewhere(_elsewhere):
    _elsewhere.reset()
    return _elsewhere


def planted(vendor, server, monkeypatch):
    """Options for three judges, which between them have a secret in every place that can hold one."""
    monkeypatch.setenv(f"{vendor.upper()}_API_KEY", f"vendor-{MARK}-key")
    monkeypatch.setenv(f"{vendor.upper()}_CUSTOM_HEADERS", f"X-Ambient: ambient-{MARK}-value")
    monkeypatch.setenv("HOUSE_KEY", f"house/{MARK}+key")
    host = server.url.removeprefix("http://")
    login = f"ada:{quote(f'pass{MARK}/word+@', safe='')}"
    headers = {
        "X-Gateway-Token": f"Bearer gateway{MARK}token",
        "Cookie": f"theme=dark; session=cookie{MARK}value",
        "X-Anything": f"unnamed-{MARK}-value",
    }
    address = f"http://{login}@{host}/path{MARK}token/v1?token=query{MARK}%2Ftoken&team=a"
    body = {"fallback": {"api_key": f"body-{MARK}-key"}}
    return [{}, {"base_url": address, "api_key_env": "HOUSE_KEY"}, {"headers": headers, "extra_body": body}]


def echo(call):
    """All that was sent, and the login decoded. Each value is apart, so that none is cut from a shortened message."""
    login = call.headers.get("authorization", "").removeprefix("Basic ") == LOGIN and base64.b64decode(LOGIN).decode()
    sent = [call.path, *call.headers.values(), login, json.dumps(call.body.get("fallback"))]
    return "Echo " + " ".join(each for each in sent if each and (MARK in each or LOGIN in each))


def ways_to_leak(elsewhere):
    return {
        "refusal": lambda call: error(400, echo(call)),
        "bad key": lambda call: Raw(401, echo(call), {"X-Echo": echo(call)}),
        "page": lambda call: Raw(200, f"<html>{echo(call)}</html>"),
        "prose": lambda call: echo(call),
        "verdict": lambda call: Say({"score": 9, "reason": echo(call)}, snapshot=echo(call)),
        "307": lambda call: Raw(307, echo(call), {"Location": elsewhere.url + call.path}),
        "302": lambda call: Raw(302, "", {"Location": elsewhere.url + call.path}),
    }


def assert_nothing_leaked(project, elsewhere, *outputs):
    files = [path for path in project.rglob("*") if path.is_file() and path.name != "pyproject.toml"]
    for text in (*outputs, *(path.read_bytes().decode(errors="replace") for path in files)):
        assert MARK not in text and LOGIN not in text
    assert not elsewhere.calls


@pytest.mark.parametrize("vendor", KINDS)
def test_a_secret_in_any_place_is_in_no_file_output_log_or_other_origin(
    server, elsewhere, project, monkeypatch, caplog, cli, vendor
):
    for name in ("", "openai", "anthropic", "httpx2", "google_genai"):
        caplog.set_level(logging.DEBUG, name)
    (project / "rows.csv").write_text("output\nHello")
    outputs = []
    for options in planted(vendor, server, monkeypatch):
        settings = "\n".join(f"{key} = {json.dumps(value, separators=(',', '='))}" for key, value in options.items())
        (project / "pyproject.toml").write_text(f'[tool.evenhand.judges.mine]\nmodel = "{vendor}:m"\n{settings}')
        for way, server.handler in ways_to_leak(elsewhere).items():
            ran = cli("score", "rows.csv", "--rubric", way, "--judge", "mine", "--output", f"{way}.csv", "--json")
            assert ("redirects to" if way.isdigit() else "[hidden]") in ran.out, way
            outputs += [ran.out, ran.err]
        outputs += [cli("report", "--output", "report.html").out, cli("cache", "stats").out, cli("runs").out]
        with evenhand.run() as run:
            outputs += [repr(run.settings), repr(KINDS[vendor]("m", **options).model.providers["write"].options)]
    assert (project / "report.html").exists()
    assert_nothing_leaked(project, elsewhere, caplog.text, *outputs)


@pytest.mark.parametrize("vendor", KINDS)
def test_nor_does_a_secret_of_the_users_own_client(server, elsewhere, project, vendor):
    key, headers = f"client-{MARK}-key", {"X-Anything": f"unnamed-{MARK}-value"}

    async def fresh_token():
        return key

    client = {
        "openai": lambda: openai.AsyncOpenAI(
            api_key=fresh_token, default_headers=headers, default_query={"sig": key[1:]}
        ),
        "anthropic": lambda: anthropic.AsyncAnthropic(auth_token=key, default_headers=headers),
        "gemini": lambda: genai.Client(api_key=key, http_options={"headers": headers}),
    }[vendor]()
    results = []
    for way, server.handler in ways_to_leak(elsewhere).items():
        with evenhand.run():
            results.append(repr(KINDS[vendor]("m", client=client).score(RUBRIC, way)))
        assert ("redirects to" if way.isdigit() else "[hidden]") in results[-1]
    assert_nothing_leaked(project, elsewhere, *results)


def test_a_redirect_within_the_origin_is_followed(server, any_judge):
    server.handler = lambda call: (
        {"score": 9} if "moved" in call.path else Raw(307, "", {"Location": f"/moved{call.path}"})
    )
    assert evenhand.score(RUBRIC, "Hello", judge=any_judge).score == 0.9


def test_an_ordinary_word_in_a_header_is_left_in_replies(server):
    server.script("It runs in production, as the key says.")
    judge = OpenAIJudge("m", base_url=server.url, api_key="key", headers={"X-Stage": "production"})
    assert judge.generate("Where?") == "It runs in production, as the key says."


@pytest.mark.parametrize("kind", KINDS.values())
def test_a_login_and_a_query_in_the_address_work(server, kind):
    url = server.url.replace("://", "://ada:p%40ss@") + "/v1?team=search"
    assert kind("m", base_url=url).score(RUBRIC, "Hello")
    assert server.calls[0].headers["authorization"] == "Basic " + base64.b64encode(b"ada:p@ss").decode()
    assert server.calls[0].path.endswith("?team=search")


def test_what_routes_a_request_is_in_its_cache_key_and_a_key_is_not(server):
    def paid(query="", **options):
        before = len(server.calls)
        assert OpenAIJudge("m", base_url=f"{server.url}/v1{query}", **options).score(RUBRIC, "Hello")
        return len(server.calls) > before

    assert paid(headers={"X-Route": "a"}) and paid(headers={"X-Route": "b"}) and not paid(headers={"x-route": "a"})
    assert paid(headers={"X-Virtual-Key": "a"}) and paid(headers={"X-Virtual-Key": "b"})
    assert paid("?deployment=a") and paid("?deployment=b")
    assert paid(api_key="old") and not paid(api_key="new")
    assert not paid("?token=new", headers={"Authorization": "Bearer new", "X-Api-Key": "new"})


@pytest.fixture
def proxy(monkeypatch):
    """It asks for a login, whatever it is sent."""

    class Refuse(socketserver.BaseRequestHandler):
        def handle(self):
            asked.append(self.request.recv(65536))
            self.request.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            while self.request.recv(65536):
                pass

    asked = []
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Refuse) as listener:
        listener.daemon_threads, listener.block_on_close = True, False
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        address = f"127.0.0.1:{listener.server_address[1]}"
        for scheme in ("HTTP", "HTTPS"):
            monkeypatch.setenv(f"{scheme}_PROXY", f"http://ada:proxy{MARK}pass@{address}")
        yield address, asked
        listener.shutdown()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxys_407_is_free_and_stops_the_job_naming_the_proxy(server, proxy, cli, project, any_judge, scheme):
    address, asked = proxy
    (project / "rows.csv").write_text("output\n" + "\n".join("abcdefgh"))
    url = f"{server.url.replace('http', scheme)}/behind/{address[-5:]}"
    (project / "pyproject.toml").write_text(f'[tool.evenhand.judges.mine]\nmodel = "{any_judge}"\nbase_url = "{url}"')
    ran = cli("score", "rows.csv", "--rubric", "Good?", "--judge", "mine", "--budget", 0.05, "--json")
    assert (ran.code, ran.json["usage"]["spent"], len(asked)) == (3, 0, 1)
    assert f"the proxy http://{address}" in ran.err and "407" in ran.err
    assert MARK not in ran.out + ran.err and "budget" not in ran.err


@pytest.mark.parametrize("status", [400, 200])
def test_a_huge_body_is_read_only_to_a_limit(server, any_judge, status):
    evenhand.score(RUBRIC, "Load the SDK first", judge=any_judge)
    server.script(Raw(status, megabytes=100))
    tracemalloc.start()
    try:
        result = evenhand.score(RUBRIC, "Hello", judge=any_judge)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.score is None and len(result.error) < 600
    assert peak < (10e6 if status == 400 else 30e6)
    assert (result.cost > 0) == (status == 200)
