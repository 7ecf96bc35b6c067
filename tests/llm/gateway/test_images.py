"""Images on the way to a model, through the real SDKs."""

import hashlib
import json
from dataclasses import replace

import pytest

import evenhand
from evenhand.core.calls import Message, Request
from evenhand.core.errors import InputError
from evenhand.core.images import Image
from evenhand.core.outcomes import Unscored
from evenhand.data.images.opening import ImageOpener
from evenhand.judging.judges.registry import resolve_model
from evenhand.llm.gateway import blocking, together
from evenhand.llm.gateway.replies import request_key
from harness.pictures import noise, picture
from harness.server import error

RED, BLUE = (ImageOpener().open(picture(colour)) for colour in ("red", "blue"))
REMOTE = Image.at_url("https://example.com/boat.png")


async def asked(name, text, *images, role="user", **options):
    model = resolve_model(name).seeing(images)
    return await model.ask(Request((Message(role, text),), "test", **options), lambda reply: reply.text)


ask = blocking(asked)


def test_each_image_is_sent_where_its_mark_is(server, any_judge):
    dense = ImageOpener().open(noise(0, side=20))  # Its base64 has both + and /.
    assert ask(any_judge, f"{RED.mark}\n{dense.mark} and {RED.mark}?", RED, BLUE, dense).value == "A reply."
    [call] = server.calls
    assert call.images == [RED.read(), dense.read(), RED.read()]
    assert call.user == "<picture><picture> and <picture>?"
    assert "image/png" in json.dumps(call.body)
    if call.vendor == "openai":
        assert call.body["messages"][0]["content"][0]["image_url"]["detail"] == "high"


def test_the_cache_follows_the_bytes(server, any_judge):
    for image in (RED, BLUE, ImageOpener().open(picture("red"))):
        ask(any_judge, f"What is {image.mark}?", image)
    assert [call.images for call in server.calls] == [[RED.read()], [BLUE.read()]]


@pytest.mark.parametrize(("settings", "calls"), [({}, 2), ({"cache_ttl": 3600}, 1), ({"offline": True}, 1)])
def test_a_reply_about_a_url_is_reused_only_on_request(server, settings, calls):
    ask("openai:gpt-4o", REMOTE.mark, REMOTE)
    with evenhand.run(**settings):
        assert ask("openai:gpt-4o", REMOTE.mark, REMOTE).value == "A reply."
    assert len(server.calls) == calls


def test_a_request_with_no_image_has_the_key_and_the_body_that_it_had(server):
    provider = resolve_model("openai:gpt-4o").providers["write"]
    parts = [provider.identity, [["user", "Hello"]], None, [], 0.0, 0, None]
    request = Request((Message("user", "Hello"),), "test")
    assert request_key(provider, request) == hashlib.sha256(json.dumps(parts).encode()).hexdigest()
    ask("openai:gpt-4o", "Hello", RED)
    assert server.calls[0].body["messages"] == [{"role": "user", "content": "Hello"}]


def test_no_model_is_asked_without_an_image_that_its_prompt_marks(server):
    assert "was not given" in ask("openai:gpt-4o", RED.mark, BLUE).reason
    assert "from the user" in ask("openai:gpt-4o", RED.mark, RED, role="system").reason
    assert "cannot see images" in ask("local", RED.mark, RED).reason
    assert not server.calls


def test_a_url_is_passed_on_or_refused_where_bytes_are_needed(server, any_judge):
    outcome = ask(any_judge, REMOTE.mark, REMOTE)
    if any_judge.startswith("gemini"):
        assert "needs an image's bytes" in outcome.reason
        assert not server.calls
    else:
        assert server.calls[0].images == [REMOTE.url]


@pytest.mark.parametrize(
    ("name", "images", "cause"),
    [
        ("openai:o3-mini", [RED], "cannot see images"),
        ("ollama:gpt-oss:20b", [RED], "cannot see images"),
        ("ollama:llava", [REMOTE], "needs an image's bytes"),
        ("gemini:gemini-2.5-flash", [replace(RED, media_type="image/gif")], "takes no GIF"),
        ("gemini:gemini-2.5-flash", [replace(RED, size=8_000_000)] * 2, "16.0 MB in all, and .* takes 15 MB"),
        ("anthropic:claude-haiku-4-5", [replace(RED, size=8_000_000)], "takes 7.5 MB at most"),
        ("anthropic:claude-haiku-4-5", [replace(RED, height=8001)], "takes 8,000 a side"),
        ("anthropic:claude-haiku-4-5", [replace(RED, width=2001)] * 21, "2,000 a side .* more than 20 images"),
    ],
)
def test_each_apis_limits_are_known_before_any_call(name, images, cause):
    with pytest.raises(InputError, match=cause):
        resolve_model(name).check_images(images)


def test_a_model_that_says_it_cannot_see_is_not_asked_again(server):
    server.script(error(400, "Invalid content type. image_url is only supported by certain models."))
    with evenhand.run():
        model = resolve_model("openai:house-model").seeing([RED, BLUE])
        outcomes = [blocking(model.ask)(Request((Message("user", each.mark),), "test"), str) for each in (RED, BLUE)]
    assert all("cannot see images" in outcome.reason for outcome in outcomes)
    assert len(server.calls) == 1


@pytest.mark.parametrize("name", ["gpt-4o-mini", "gpt-6-luna", "claude-haiku-4-5", "gemini-2.5-flash"])
def test_the_budget_holds_when_images_are_nearly_all_of_the_bill(server, name):
    images = [ImageOpener().open(picture((shade, 0, 0))) for shade in range(30)]

    async def ask_all():
        return await together(asked(name, image.mark * 3, image, max_tokens=10) for image in images)

    with evenhand.run(dry_run=True, max_retries=0) as dry:
        blocking(ask_all)()
    budget = dry.estimate.total.at_most / 8
    server.latency = 0.02
    with evenhand.run(budget=budget) as run:
        outcomes = blocking(ask_all)()
    refused = [outcome for outcome in outcomes if isinstance(outcome, Unscored)]
    assert 0 < len(refused) < 30 and "budget" in refused[0].reason
    assert run.usage.spent == pytest.approx(server.bill)
    assert server.bill <= budget
    assert server.bill / len(server.calls) <= dry.estimate.total.at_most / 30


def test_a_budget_that_is_too_small_for_an_image_sends_none(server, any_judge):
    with evenhand.run(dry_run=True, max_retries=0) as dry:
        ask(any_judge, "x" * 50, max_tokens=10)
    with evenhand.run(budget=dry.estimate.total.at_most * 2):
        assert "budget" in ask(any_judge, RED.mark, RED, max_tokens=10).reason
        assert ask(any_judge, "x" * 50, max_tokens=10).value
    assert len(server.calls) == 1


def test_a_file_that_changed_after_its_check_is_not_sent_or_paid_for(server, project):
    (project / "a.png").write_bytes(picture())
    image = ImageOpener(folders=[project.resolve()]).open("a.png")
    (project / "a.png").write_bytes(picture("blue"))
    outcome = ask("openai:gpt-4o", image.mark, image)
    assert ("has changed" in outcome.reason, outcome.cost, server.calls) == (True, 0, [])


def test_text_that_is_shared_around_an_image_is_still_marked_for_the_prompt_cache(server):
    shared = f"<context>\n{'Facts. ' * 700}{RED.mark}\n</context>\n\n"
    with evenhand.run():
        for number in range(3):
            ask("anthropic:claude-haiku-4-5", f"{shared}<output>\n{number}\n</output>", RED)
    parts = server.calls[-1].body["messages"][0]["content"]
    assert [(part["type"], "cache_control" in part) for part in parts] == [
        ("text", False),
        ("image", False),
        ("text", True),
        ("text", False),
    ]
