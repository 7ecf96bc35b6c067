"""Answers, reasoning and attachments, as each vendor gives them."""

import json

import pytest

from evenhand import InputError, Rubric, score, score_file
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.chats.parsing import parse_step
from evenhand.data.chats.parts import ImagePart
from evenhand.data.chats.thinking import without_thinking
from evenhand.judging.metrics.base import blank_score

SIX = "It is at six."
PNG = "iVBORw0KGgo+/A=="
URL = f"data:image/png;base64,{PNG}"
ASK = {"role": "user", "content": "When?"}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def item(words, **more):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": words}], **more}


SEARCH = [
    {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "tide"}},
    {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
]


@pytest.mark.parametrize(
    "reply",
    [
        [{"type": "thinking", "thinking": "Hm.", "signature": "E"}, text(SIX)],
        [text("It is at "), text("six", citations=[{"cited_text": "06:00"}]), text(".")],
        {"role": "assistant", "content": [text("Looking."), *SEARCH, text("Again."), *SEARCH, text(SIX)]},
        {"role": "assistant", "content": [text(SIX), *SEARCH]},
        {"object": "response", "output": [item("Looking."), {"type": "web_search_call", "action": {}}, item(SIX)]},
        {"role": "assistant", "content": [{"type": "reasoning", "value": "Hm."}, text(f"{SIX}\n</think>")]},
        {"role": "assistant", "reasoning_content": "Hm.", "content": f"{SIX}</think>\n"},
        f"<think>Hm.</think>{SIX}</think>",
        [
            {"candidates": [{"content": {"parts": [{"text": "Hm.", "thought": True}, {"text": SIX[:4]}]}}]},
            {"candidates": [{"content": {"parts": [{"text": SIX[4:]}]}, "finishReason": "STOP"}]},
        ],
        {"object": "response", "output": [item("Looking.", phase="commentary"), item(SIX, phase="final_answer")]},
        {"object": "response", "output": [{"type": "web_search_call", "action": {}}, item(SIX)]},
        [{"type": "compaction", "encrypted_content": "g"}, {"type": "reasoning", "summary": []}, item(SIX)],
        [item("Looking.", phase="commentary"), item(SIX)],
        {"output": {"message": {"role": "assistant", "content": [{"text": SIX}]}}, "usage": {}},
        {"message": {"role": "assistant", "content": SIX, "thinking": "Hm."}},
        {"messages": [{"type": "human", "content": "When?"}, {"type": "ai", "content": SIX}], "remaining_steps": 3},
        {"generations": [[{"message": {"type": "ai", "content": SIX}}]]},
        f"<think>Hm.</think>\n\n{SIX}",
    ],
    ids=lambda reply: str(reply)[:60],
)
def test_the_answer_is_only_the_answer(reply):
    assert Case(reply).text("output") == SIX


def test_a_blank_says_if_it_was_only_reasoning():
    thought = {"role": "assistant", "content": "Hm.</think>", "reasoning": "Hm."}
    rows = [{"output": "Hm.</think>"}, {"output": thought}, {"messages": [ASK, thought]}, {"output": " "}]
    *cases, _ = Cases([*rows, {"output": SIX}])
    assert ["reasoning" in blank_score(case).reason for case in cases] == [True, True, True, False]


def test_an_image_may_be_under_value():
    [message] = parse_step({"role": "user", "content": [{"type": "image_url", "value": "red.png"}]})
    assert message.images == [ImagePart("red.png")]


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>a</think><think>b</think> Six", "Six"),
        ('<think signature="E">a</think>Six', "Six"),
        ("<think>Never closed", ""),
        ("a\n</think>\nSix", "Six"),
        ("a</think>\n\nSix", "Six"),
        ("Close it with </think>.", None),
        ("Write\n```\n</think>\n```", None),
        ("Use <think> and\n</think> tags.", None),
        ("<thinker>A name</thinker>", None),
    ],
)
def test_thinking_is_cut_only_where_it_leads(reply, answer):
    assert without_thinking(reply) == (reply if answer is None else answer)


@pytest.mark.parametrize(
    "data",
    [
        [{"type": "text", "label": "Name"}, {"type": "checkbox"}],
        [{"type": "text", "text": "Hi", "x": 10}],
        [{"type": "tool", "content": "Hammer"}, {"type": "tool", "content": "Saw"}],
        [["user", "ada"], ["system", "linux"]],
        {"type": "image", "source": "a.png"},
        {"image": "boat.png", "caption": "A boat"},
        {"messages": ["Saved.", "Sent."]},
    ],
    ids=str,
)
def test_data_that_is_no_message_is_json(data):
    assert json.loads(Case(data).text("output")) == data


@pytest.mark.parametrize(
    ("part", "source"),
    [
        ({"type": "image_url", "image_url": {"url": URL, "detail": "low"}}, URL),
        ({"type": "image_url", "image_url": "https://example.com/a.png"}, "https://example.com/a.png"),
        ({"type": "input_image", "image_url": URL}, URL),
        ({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}, URL),
        ({"type": "image", "source": {"type": "url", "url": "https://example.com/a"}}, "https://example.com/a"),
        ({"inlineData": {"mimeType": "image/png", "data": "iVBORw0KGgo-_A=="}}, URL),
        ({"image": {"format": "png", "source": {"bytes": b"PNG"}}}, b"PNG"),
        ({"type": "image", "base64": PNG, "mime_type": "image/png"}, URL),
        ({"type": "image", "source_type": "base64", "data": PNG, "mime_type": "image/png"}, URL),
        ({"type": "image", "image": "photos/a.png"}, "photos/a.png"),
        ({"type": "image"}, ""),
        ({"type": "blob", "modality": "image", "mime_type": "image/png", "content": PNG}, URL),
        ({"type": "uri", "modality": "image", "uri": "https://example.com/a"}, "https://example.com/a"),
        ({"message_content": {"type": "image", "image": {"image": {"url": URL}}}}, URL),
        ({"kind": "binary", "data": PNG, "media_type": "image/png"}, URL),
        (f"Look: ![a boat]({URL})", URL),
    ],
    ids=lambda each: str(each)[:50],
)
def test_an_image_part_keeps_what_was_given(part, source):
    [message] = parse_step({"role": "user", "content": [part]})
    assert [image.source for image in message.images] == [source]


def test_ollamas_images_and_those_in_a_result_are_parts():
    [message] = parse_step({"role": "user", "content": "See", "images": [PNG, "a.jpg"]})
    assert message.images == [ImagePart(URL, "image/png"), ImagePart("a.jpg")]
    [message] = parse_step({"role": "tool", "content": [text("Shot"), {"type": "image_url", "image_url": URL}]})
    assert (message.results[0].text, message.images) == ("Shot", [ImagePart(URL, "image/png")])


@pytest.mark.parametrize(
    ("part", "what"),
    [
        ({"type": "input_audio", "input_audio": {"data": "AA", "format": "wav"}}, "audio"),
        ({"inline_data": {"mime_type": "audio/mp3", "data": "AA"}}, "audio"),
        ({"type": "file", "file": {"file_data": "data:application/pdf;base64,AA"}}, "a PDF"),
        ({"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AA"}}, "a PDF"),
        ({"document": {"format": "pdf", "name": "a", "source": {"bytes": "AA"}}}, "a PDF"),
        ({"type": "input_file", "file_id": "f"}, "an attached file"),
        ({"type": "input_image", "file_id": "f"}, "an image that only its provider can open"),
    ],
)
def test_audio_and_files_are_refused_by_what_reads_them(part, what, server):
    row = {"messages": [{"role": "user", "content": [part]}, {"role": "assistant", "content": SIX}], "expected": SIX}
    with pytest.raises(InputError, match=f"row 1: .*holds {what}"):
        score_file([row], Rubric("Good?"))
    assert score_file([row | {"expected_tools": []}], ["exact_match", "tool_correctness"]).coverage == 1
    assert not server.calls


def test_a_plain_document_and_a_compaction_are_read():
    document = {
        "type": "document",
        "title": "Tides",
        "source": {"type": "text", "media_type": "text/plain", "data": "6"},
    }
    steps = [{"type": "compaction", "id": "c", "encrypted_content": "g"}, {"role": "user", "content": [document]}]
    assert Case(input=steps).text("input").splitlines() == [
        "1. note: The messages before this were replaced by a summary.",
        '2. user {"title": "Tides"}: 6',
    ]


def test_an_item_of_unknown_shape_is_named():
    with pytest.raises(InputError, match=r"row 1: message 2: .*of type 'beep', with 'tone'"):
        score_file([{"messages": [ASK, {"type": "beep", "tone": 3}, item(SIX)]}], "answer_relevance")
    with pytest.raises(InputError, match="could be a call"):
        score("tool_correctness", trajectory=[{"type": "Dispatch", "what": "refund"}], expected_tools=[])


def test_a_blank_answer_with_further_keys_is_blank():
    assert Case({"role": "assistant", "content": None, "latency": 3}).blank


def test_reasoning_alone_is_a_blank_answer_and_not_the_one_before():
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": SIX}]}
    row = {"messages": [ASK, item(SIX), ASK, thought], "expected": SIX}
    assert score_file([row], "exact_match").to_dict()["mean"] == 0
