"""Images from a user's file or call to the judge, the target, the records and the report."""

import csv
import io
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas
import pytest
from PIL import Image as Pillow

import evenhand
from evenhand import Checklist, Conversation, InputError, Rubric, score, score_file
from evenhand.data.files import write_rows
from evenhand.testing import ScriptedJudge, ScriptedModel
from harness.pictures import data_url, encoded, noise, picture
from harness.server import agreeable

RED, BLUE = noise(1, side=12), noise(2, side=12)  # Their base64 has every kind of letter.
URL = data_url(RED)
JUDGE = "openai:gpt-4o"
QUESTION = "What colour is the boat?"
ITEMS = Checklist(items=[{"id": "shows", "description": "Shows the boat"}])


@pytest.fixture(autouse=True)
def photos(project, monkeypatch):
    monkeypatch.setenv("EVENHAND_JUDGE_MODEL", JUDGE)
    (project / "data" / "photos").mkdir(parents=True)
    (project / "data" / "photos" / "red.png").write_bytes(RED)
    (project / "data" / "photos" / "blue.png").write_bytes(BLUE)
    (project / "private.png").write_bytes(picture("black"))


def saved(*rows, name="data/rows.jsonl"):
    write_rows(name, rows)
    return name


def row(image="photos/red.png", **columns):
    return {"input": QUESTION, "output": "Red.", "image": image, **columns}


def chat(*parts, answer="Red.", **keys):
    asked = {"role": "user", "content": [{"type": "text", "text": QUESTION}, *parts], **keys}
    return [asked, {"role": "assistant", "content": answer}]


def part(url):
    return {"type": "image_url", "image_url": {"url": url}}


def seen(server):
    """The images of each call. No call may hold an image's base64, or our own mark, as text."""
    for call in server.calls:
        text = call.system + "".join(call.messages)
        assert encoded(RED)[40:70] not in text and "evenhand image" not in text
    return [call.images for call in server.calls]


def stored_images():
    with closing(sqlite3.connect(".evenhand/evenhand-records.sqlite3")) as records:
        return [data for (data,) in records.execute("SELECT data FROM images")]


SHAPES = {
    "Vercel's attachments": [
        {"role": "user", "content": QUESTION, "experimental_attachments": [{"contentType": "image/png", "url": URL}]},
        {"role": "assistant", "content": "Red."},
    ],
    "OpenAI": chat(part(URL)),
    "OpenAI, by path": chat(part("photos/red.png")),
    "Responses": chat({"type": "input_image", "image_url": URL}),
    "Anthropic": chat({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(RED)}}),
    "Gemini": chat({"inlineData": {"mimeType": "image/png", "data": encoded(RED).replace("+", "-").replace("/", "_")}}),
    "LangChain": chat({"type": "image", "base64": encoded(RED), "mime_type": "image/png"}),
    "LangChain, older": chat({"type": "image", "source_type": "base64", "data": encoded(RED)}),
    "Ollama": chat(images=[encoded(RED)]),
    "Ollama, by path": chat(images=["photos/red.png"]),
    "OpenTelemetry": chat({"type": "blob", "modality": "image", "mime_type": "image/png", "content": encoded(RED)}),
    "Bedrock": chat({"image": {"format": "png", "source": {"bytes": encoded(RED)}}}),
    "Transformers": chat({"type": "image", "path": "photos/red.png"}),
    "Inspect": chat({"type": "image", "image": URL}),
    "Markdown": [{"role": "user", "content": f"{QUESTION} ![boat]({URL})"}, {"role": "assistant", "content": "Red."}],
    "AutoGen": [
        {"type": "MultiModalMessage", "source": "user", "content": [QUESTION, {"data": encoded(RED)}]},
        {"type": "TextMessage", "source": "bot", "content": "Red."},
    ],
    "OpenInference": [
        {
            "message.role": "user",
            "message.contents.0.message_content.type": "image",
            "message.contents.0.message_content.image.image.url": "photos/red.png",
        },
        {"message.role": "assistant", "message.content": "Red."},
    ],
    "a tool's result": [
        {"role": "user", "content": QUESTION},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": [part(URL)]}]},
        {"role": "assistant", "content": "Red."},
    ],
}


@pytest.mark.parametrize("messages", SHAPES.values(), ids=SHAPES)
def test_an_image_in_any_shape_reaches_the_judge_and_comes_back_as_it_was(server, messages):
    given = []
    source = saved({"messages": messages})
    assert score_file(source, ["answer_relevance", lambda trajectory: given.append(trajectory) or 1]).coverage == 1
    assert seen(server) == [[RED]]
    assert given == [messages]

    server.reset()
    assert evenhand.grade_file(source, ITEMS, method="single_prompt").coverage == 1
    assert seen(server) == [[RED]]
    assert stored_images() == [RED]

    server.reset()
    with pytest.warns(evenhand.EvenhandWarning, match="omitted from 1 row"):
        score_file(source, "answer_relevance", images="omit")
    assert seen(server) == [[]] and "an image was omitted here" in server.calls[0].user


def test_a_column_reaches_each_vendors_judge_under_a_budget(cli, server, any_judge):
    source = saved(row(), row("photos/blue.png"), row(["photos/blue.png", URL]), row(None), name="data/rows.csv")
    ran = cli("score", source, "--metric", "answer_relevance", "--judge", any_judge, "--budget", 1, "--json")
    assert ran.code == 0, ran.err
    assert sorted(seen(server)) == sorted([[RED], [BLUE], [BLUE, RED], []])
    assert ran.json["usage"]["spent"] == pytest.approx(server.bill)
    assert ran.json["units"]["count"] == 4
    assert [each["metadata"]["image"] for each in ran.json["results"]][1:3] == [
        "photos/blue.png",
        ["photos/blue.png", URL],
    ]
    plain = next(call for call in server.calls if not call.images)
    assert "image" not in plain.system + plain.user


def test_the_same_bytes_by_another_name_are_cached_and_other_bytes_are_not(server):
    for image in ("photos/red.png", URL, encoded(RED)):
        score_file(saved(row(image)), "answer_relevance")
    score("answer_relevance", "Red.", QUESTION, images=[RED])
    Path("data/photos/red.png").write_bytes(BLUE)
    score_file(saved(row()), "answer_relevance")
    assert seen(server) == [[RED], [BLUE]]


@pytest.mark.parametrize(
    "metric", ["hallucination", "faithfulness", "summarization", "context_precision", Rubric("Right?"), ITEMS]
)
def test_every_request_of_every_kind_of_metric_has_the_image(server, metric):
    score(metric, "Red.", QUESTION, ["It is a boat."], images="data/photos/red.png")
    assert server.calls and all(images == [RED] for images in seen(server))


def test_an_output_a_passage_and_a_shown_column_may_be_images(server):
    score(Rubric("A boat?"), Pillow.open(io.BytesIO(RED)).convert("RGB"), "Draw a boat.")
    score("faithfulness", "Red.", context=[{"page": 3, "scan": URL}])
    score_file(saved({"output": "Red.", "sketch": URL, "unseen": data_url(BLUE)}), Rubric("Like?", shows=["sketch"]))
    drawn, *others = seen(server)
    assert Pillow.open(io.BytesIO(drawn[0])).tobytes() == Pillow.open(io.BytesIO(RED)).tobytes()
    assert others == [[RED], [RED]]


def test_a_path_in_a_tools_arguments_and_a_data_url_in_code_stay_text(server):
    call = {"type": "tool_use", "id": "1", "name": "crop", "input": {"image": "photos/red.png"}}
    asked, answer = chat(part("photos/red.png"), answer='<img src="data:image/gif;base64,R0lGODlh">')
    score_file(saved({"messages": [asked, {"role": "assistant", "content": [call]}, answer]}), "answer_relevance")
    assert seen(server) == [[RED]]
    assert '{"image": "photos/red.png"}' in server.calls[0].user and "R0lGODlh" in server.calls[0].user


def test_a_hugging_face_table_with_placeholders_is_read(server):
    images = [{"bytes": RED, "path": "red.png"}, {"bytes": BLUE, "path": None}]
    messages = chat({"type": "image"}, {"type": "text", "text": "Or this?"}, {"type": "image"})
    messages[1]["content"] = [{"type": "text", "text": "Red."}]
    pandas.DataFrame([{"messages": messages, "images": images}]).to_parquet("rows.parquet")
    score_file("rows.parquet", "answer_relevance")
    assert seen(server) == [[RED, BLUE]]
    assert "<picture>\nOr this?\n<picture>" in server.calls[0].user


def test_pairs_see_the_questions_image_and_each_sides_own(server, any_judge):
    evenhand.pairwise(QUESTION, "Red.", "Blue, I think.", any_judge, images=[RED])
    assert seen(server) == [[RED], [RED]]
    server.reset()
    evenhand.pairwise("Draw a boat.", [part(URL)], [part(data_url(BLUE))], any_judge)
    assert sorted(seen(server)) == sorted([[RED, BLUE], [BLUE, RED]])
    server.reset()
    evenhand.best_of("Draw a boat.", [RED, BLUE, RED], any_judge, images=[picture()])
    assert sorted(seen(server)) == sorted([[picture(), RED, BLUE], [picture(), BLUE, RED]])


def test_a_ranking_pairs_answers_about_the_same_image(cli, server):
    rows = [{"prompt": QUESTION, "image": f"photos/{name}.png", "v1": name, "v2": "Grey."} for name in ("red", "blue")]
    ran = cli("rank", saved(*rows), "--json")
    assert ran.code == 0 and "Ignored" not in ran.err, ran.err
    assert {(*call.images, "\nred\n" in call.user) for call in server.calls} == {(RED, True), (BLUE, False)}
    assert cli("report", "--format", "html").out.count('<img class="shown" data-image') == 2


def test_a_model_target_sees_the_image_and_a_function_gets_what_was_given(server, any_judge):
    got = []

    def bot(input, image):
        got.append((input, image))
        return "Red."

    source = saved({"input": QUESTION, "image": "photos/red.png"}, {"input": chat(part(URL))[:1], "image": None})
    evenhand.compare_targets(source, {"model": evenhand.ModelTarget(any_judge), "bot": bot}, "answer_relevance")
    assert sorted(call.user for call in server.calls if not call.system) == [
        f"<picture>\n{QUESTION}",
        f"{QUESTION}\n<picture>",
    ]
    assert seen(server) == [[RED]] * 6
    assert sorted(got, key=str) == [(QUESTION, "photos/red.png"), (chat(part(URL))[:1], None)]


def test_what_a_target_returns_is_seen_unless_it_is_a_path_of_its_own(server):
    returned = {
        "bytes": BLUE,
        "path": [part("photos/blue.png")],
        "whole": [part(str(Path("private.png").resolve()))],
        "object": [{"type": "image", "image": Path("private.png").resolve()}],
    }
    source = saved(*({"id": name, "input": name} for name in returned))
    with evenhand.run() as run:
        results = score_file(source, "answer_relevance", targets=lambda input: returned[input]).results()
        errors = {each["id"]: each["error"] for each in results}
    assert seen(server) == [[BLUE]]
    assert errors.pop("bytes") is None and all("never opened" in error for error in errors.values())
    with pytest.raises(InputError, match="never opened"):
        score("answer_relevance", [part("private.png")], "Draw.")

    server.reset()
    score_file(saved({"id": "bytes", "input": "bytes"}), Rubric("Good?"), targets=f"run:{run.journal.info.id}")
    assert seen(server) == [[BLUE]]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (row("photos/green.png"), "the image 'photos/green.png' is not in"),
        (row("../private.png"), "is outside .* --image-folder"),
        (row("rows.jsonl"), "is not a PNG"),
        (row(data_url(RED[:-30])), "damaged"),
        (row("python:3.12"), "If the column holds no images, add --map image="),
        (row(data_url(b"%PDF-1.4", "application/pdf")), "is a PDF"),
        (row(None, input=chat(part("../private.png"))[:1]), "is outside"),
        (row(None, input=chat({"type": "image"})[:1]), "has no path, URL or bytes"),
        (row(None, input=chat({"type": "input_audio", "input_audio": {"data": "UklGRg=="}})[:1]), "audio"),
        (row(None, output=f"![a]({data_url(b'<svg/>', 'image/svg+xml')})"), "is not a PNG"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_image_is_refused_with_its_row_before_any_call(cli, server, bad, cause):
    source = saved(row(), bad)
    ran = cli("score", source, "--metric", "answer_relevance")
    assert (ran.code, server.calls) == (2, [])
    assert re.search(f"rows.jsonl, row 2: .*{cause}", " ".join(ran.err.split()))
    ran = cli("score", source, "--metric", "answer_relevance", "--skip-invalid", "--json")
    assert [each["score"] for each in ran.json["results"]] == [0.8, None]


def test_another_folder_can_be_allowed(cli, server, project):
    source = saved(row("../private.png"), row("private.png", output="Black."))
    assert cli("score", source, "--metric", "answer_relevance", "--image-folder", project).code == 0
    assert seen(server) == [[picture("black")]] * 2
    assert "there is no folder" in cli("score", source, "--metric", "answer_relevance", "--image-folder", "no").err


def test_each_files_paths_are_its_own_even_in_another_tools_layout(server, project):
    for name, image in (("one", RED), ("two", BLUE)):
        (project / name).mkdir()
        (project / name / "a.png").write_bytes(image)
        traces = [{"id": name, "input": chat(part("a.png"))[:1], "output": "Red."}]
        saved(*traces, name=f"{name}/{name}.jsonl")
    for layout in (None, "langfuse"):
        server.reset()
        with evenhand.run(cache_enabled=False):
            score_file(["one/one.jsonl", "two/two.jsonl"], "answer_relevance", from_=layout)
        assert sorted(seen(server)) == sorted([[RED], [BLUE]])


def test_a_column_that_no_judge_reads_or_that_is_unmapped_is_only_metadata(cli, server):
    source = saved(row("python:3.12", expected="Red."))
    assert cli("score", source, "--metric", "exact_match").code == 0
    ran = cli("score", source, "--metric", "answer_relevance", "--map", "image=", "--json")
    assert ran.json["results"][0]["metadata"] == {"image": "python:3.12"}
    assert seen(server) == [[]]


def test_omitting_counts_the_rows_and_opens_nothing(cli, server):
    source = saved(row("photos/gone.png"), row("photos/also-gone.png"), row(None))
    ran = cli("score", source, "--metric", "answer_relevance", "--images", "omit")
    assert ran.code == 0 and "Images were omitted from 2 rows" in ran.err
    assert sorted("image was omitted" in call.user for call in server.calls) == [False, True, True]
    assert seen(server) == [[]] * 3 and stored_images() == []


@pytest.mark.parametrize(
    ("judge", "image", "cause"),
    [
        ("openai:o3-mini", "photos/red.png", "cannot see images"),
        ("gemini:gemini-2.5-flash", "https://example.com/boat.png", "needs an image's bytes"),
    ],
)
def test_no_job_pays_for_anything_if_its_judge_cannot_take_an_image(cli, server, judge, image, cause):
    rows = [row(None if n else image, id=n, input=f"Q{n}", label=n % 2) for n in reversed(range(40))]
    source = saved(*rows)
    wide = saved(
        *({"prompt": each["input"], "image": each["image"], "v1": "A", "v2": "B"} for each in rows),
        name="data/wide.csv",
    )
    talks = saved({"messages": chat()}, {"messages": chat(part(image))}, name="data/talks.jsonl")
    Path("list.json").write_text(json.dumps({"items": [{"id": "shows", "description": "Shows it"}]}))
    rubric = ("--rubric", "Right?")
    for command in [
        ("score", source, *rubric),
        ("score", source, *rubric, "--target", "gpt-4o"),
        ("rank", wide),
        ("compare", wide),
        ("audit", source, *rubric),
        ("align", source, *rubric, "--output", "judge.json"),
        ("probe", source, *rubric),
        ("grade", talks, "--checklist", "list.json"),
    ]:
        ran = cli(*command, "--judge", judge)
        assert (ran.code, server.calls) == (2, []), command
        assert cause in " ".join(ran.err.split()) and "--images omit" in " ".join(ran.err.split()), command


def test_judges_and_targets_that_read_only_text_refuse_an_image(server):
    with pytest.raises(InputError, match="cannot see images"):
        evenhand.pairwise(QUESTION, "Red.", "Blue.", lambda question, first, second: "A", images=[RED])
    with pytest.raises(InputError, match="cannot see images"):
        score(
            "answer_relevance", "Red.", QUESTION, images=[RED], judge=evenhand.ConsensusJudge([JUDGE, "openai:o3-mini"])
        )
    with pytest.raises(InputError, match="row 1: openai:o3-mini cannot see images"):
        score_file(saved(row()), "answer_relevance", targets=evenhand.ModelTarget("openai:o3-mini"))
    with pytest.raises(InputError, match="Example 1 of the rubric: It has an image"):
        Rubric("Good?", examples=[{"output": URL, "score": 3}])
    assert not server.calls


def test_the_fakes_take_images():
    for judge in (ScriptedJudge(0.8), ScriptedModel(lambda messages: '{"reason": "Fine.", "score": 8}')):
        assert score("answer_relevance", "Red.", QUESTION, images=[RED], judge=judge).score == 0.8


def test_a_key_in_an_images_url_is_neither_sent_nor_stored(server):
    url = "https://example.com/a.png?key=sk-openai-secret"
    score("exact_match", "Red.", expected="Red.", images=[url])
    with pytest.warns(evenhand.EvenhandWarning):
        score_file(saved(row(url), row(None, input=chat(part(url))[:1])), "answer_relevance", images="omit")
    assert score_file(saved(row(url)), "answer_relevance", skip_invalid=True).coverage == 0
    stored = b"".join(file.read_bytes() for file in Path(".evenhand").glob("*.sqlite3*"))
    assert b"sk-openai-secret" not in stored and "sk-openai" not in str([call.body for call in server.calls])


def test_every_turn_is_judged_with_the_images_so_far(server):
    messages = [*chat(part(URL)), *chat(part("photos/blue.png"), answer="Blue.")]
    score_file(saved({"messages": messages}), "answer_relevance", turns="all")
    assert sorted(seen(server), key=len) == [[RED], [RED, BLUE]]


def test_probes_and_alignment_judge_with_the_images(cli, server):
    source = saved(*(row(id=n, input=f"Q{n}", output=f"It is boat number {n}.", label=n % 2) for n in range(40)))
    cli("probe", source, "--rubric", "Right?", "-n", 10)
    assert server.calls and all(images == [RED] for images in seen(server))
    assert encoded(RED) in cli("report", "--format", "html").out
    server.reset()
    ran = cli("align", source, "--rubric", "Right?", "--json")
    assert ran.json["coverage"] == 1
    assert [call.images for call in server.calls if call.section("output")].count([RED]) > 40
    assert seen(server) and not any("failed" in note for note in ran.json["notes"])


def test_exported_preferences_have_the_images_as_they_were_given():
    asked = chat(part(URL))[:1]
    ranking = evenhand.rank_models(
        saved(
            {"prompt": asked, "model": "v1", "output": "A red boat."}, {"prompt": asked, "model": "v2", "output": "No."}
        )
    )
    assert [each["prompt"] for each in ranking.preferences()] == [asked]


def test_a_reward_sees_the_training_sets_images(server):
    prompts = [chat({"type": "image"})[:1]]
    reward = evenhand.reward_function("answer_relevance")
    assert reward(prompts, [[{"role": "assistant", "content": "Red."}]], images=[[RED]]) == [0.8]
    assert seen(server) == [[RED]]


def test_a_score_that_now_sees_an_image_has_another_version():
    versions = [
        next(score_file(saved(row()), "answer_relevance", fields=fields).results())["metric_version"]
        for fields in ({}, {"image": ""})
    ]
    assert versions[0] != versions[1] == score("answer_relevance", "Red.", QUESTION).metric_version


def test_a_tracked_conversation_keeps_its_image_until_it_is_forgotten(server):
    talk = Conversation(ITEMS, "c1")
    talk.add("assistant", [{"type": "text", "text": "Is this yours?"}, part(URL)])
    Conversation(ITEMS, "c1").add("user", "Yes.")
    assert seen(server) == [[RED]]
    state = json.dumps(talk.export())
    evenhand.forget_conversation("c1")
    assert stored_images() == []
    assert RED[60:120] not in Path(".evenhand/evenhand-records.sqlite3").read_bytes()

    server.reset()
    assert Conversation.restore(state).add("user", "It is.") == []
    assert seen(server) == [[RED]]


def test_an_image_is_evidence_for_an_item_only_where_there_is_one(server):
    server.script({"shows": {"reason": "It is there.", "quote": "[image]", "covered": True}})
    assert score(ITEMS, f"Here. ![a]({URL})", "Draw a boat.").score == 1
    assert "is not in the text" in score(ITEMS, "Here.", "Draw a boat.", images=[RED]).error


def test_graded_conversations_differ_by_their_column_of_images(cli, server):
    source = saved(*({"messages": chat(), "image": f"photos/{name}.png"} for name in ("red", "blue")))
    with evenhand.run(dry_run=True) as dry:
        evenhand.grade_file(source, ITEMS)
    assert dry.estimate.total.calls == 2
    assert len({grade.id for grade in evenhand.grade_file(source, ITEMS)}) == 2
    assert sorted(seen(server)) == sorted([[RED], [BLUE]])
    assert cli("conversations", "--output", "all.html").code == 0
    assert encoded(BLUE) in Path("all.html").read_text()


def test_a_report_holds_its_images_once_when_the_files_have_gone_and_loads_nothing(cli):
    source = saved(row(), row(URL, output="Crimson."), row("https://example.com/boat.png"))
    assert cli("score", source, "--metric", "answer_relevance", "--metric", "hallucination").code == 0
    Path("data/photos/red.png").unlink()
    page = cli("report", "--format", "html").out
    assert page.count(encoded(RED)) == 1 and page.count('<img class="shown"') == 4
    assert "does not load: https://example.com/boat.png" in page
    assert re.findall(r'(?:src|href)="(?!data:)[^"]*"', page) == [] and "[evenhand image" not in page
    assert Path(".evenhand/evenhand-records.sqlite3").read_bytes().count(encoded(RED).encode()) == 0


def test_a_sample_to_label_has_the_images_and_can_be_audited(cli, server):
    rows = [row(), row(URL, output="Crimson."), {"messages": chat(part("photos/blue.png")), "image": None}]
    assert cli("sample", saved(*rows), "--output", "labels.csv").code == 0
    with Path("labels.csv").open(encoding="utf-8-sig", newline="") as file:
        table = [each | {"label": "yes"} for each in csv.DictReader(file)]
    assert "evenhand image" not in str(table)
    write_rows("labels.csv", table)
    server.handler = agreeable
    cli("audit", "labels.csv", "--metric", "answer_relevance", "--image-folder", "data", "--recheck", 0)
    assert sorted(seen(server)) == sorted([[RED], [RED], [BLUE]])
