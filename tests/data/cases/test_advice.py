"""An error about a source names Python arguments in Python, and flags in a command."""

import json
from pathlib import Path

import pytest

from evenhand import EvenhandError, EvenhandWarning, rank_models, score_file

ROW = {"id": 1, "output": "a", "expected": "a"}
NESTED = {"run": {"cases": [{"reply": "A long answer."}]}}
EMPTY_REPLY = {"model": "m", "usage": {}, "choices": []}
MANY_TOPICS = [{"output": "a", "expected": "a", "topic": number} for number in range(1001)]


def save(*contents):
    """Save bytes as CSV and anything else as JSON, and return the files' names."""
    names = []
    for number, content in enumerate(contents):
        if isinstance(content, bytes):
            path = Path(f"rows{number}.csv")
            path.write_bytes(content)
        else:
            path = Path(f"rows{number}.json")
            path.write_text(json.dumps(content))
        names.append(path.name)
    return names


def check_wording(in_python, in_command, argument, flag):
    assert f"`{argument}`" in in_python
    assert "--" not in in_python
    assert flag in in_command
    assert argument not in in_command
    assert "Python" not in in_command


@pytest.mark.parametrize(
    ("contents", "argument", "flag"),
    [
        ([[{"output": "", "expected": "a"}]], 'fields={"output": "NAME"}', "--map output=NAME"),
        ([[ROW], [ROW]], 'fields={"model": "file"}', "--map model=file"),
        ([[{"completions": "a", "expected": "a"}]], 'fields={"output": "COLUMN"}', "--map output=COLUMN"),
        ([b"answer,model output,expected\na,b,c\n"], 'fields={"output": "model output"}', "'output=model output'"),
        ([NESTED], 'fields={"FIELD": "PATH"}', "--map FIELD=PATH"),
        ([NESTED], 'rows="run.cases"', "--rows run.cases"),
        ([{"train": [ROW], "test": [ROW]}], "rows=", "--rows"),
        ([b"output\n\x00\x01\x02\x03\x81\x8d\x00\x00\x04\x05" * 9], "encoding=", "--encoding"),
        (
            [[ROW | {"output": EMPTY_REPLY}]],
            'fields={"output": "output.choices[0].message.content"}',
            "--map 'output=output.choices[0].message.content'",
        ),
    ],
)
def test_a_source_that_cannot_be_scored(cli, contents, argument, flag):
    files = save(*contents)
    with pytest.raises(EvenhandError) as caught:
        score_file(files, "answer_correctness")
    check_wording(str(caught.value), cli("score", *files, "--metric", "answer_correctness").err, argument, flag)


@pytest.mark.parametrize(
    ("content", "arguments", "flags", "argument", "flag"),
    [
        (MANY_TOPICS, {"by": "topic"}, ["--by", "topic"], "by=", "--by"),
        ([ROW], {"by": "meta.topic"}, ["--by", "meta.topic"], 'fields={"NAME": "PATH"}', "--map NAME=PATH"),
        ([ROW], {"blanks": "drop"}, ["--blanks", "drop"], "blanks=", "--blanks"),
        (b"output,expected\n\xe9,a\n", {"encoding": "utf-8"}, ["--encoding", "utf-8"], "encoding=", "--encoding"),
        (b'{"output": "\xe9"}', {"encoding": "utf-8"}, ["--encoding", "utf-8"], "encoding=", "--encoding"),
        ([ROW], {"fields": {"id": "id", "ID": "id"}}, ["--map", "id=id", "--map", "ID=id"], "fields=", "--map:"),
    ],
)
def test_an_option_that_does_not_fit_the_source(cli, content, arguments, flags, argument, flag):
    [file] = save(content)
    with pytest.raises(EvenhandError) as caught:
        score_file(file, "exact_match", **arguments)
    check_wording(str(caught.value), cli("score", file, "--metric", "exact_match", *flags).err, argument, flag)


@pytest.mark.parametrize(
    ("content", "argument", "flag"),
    [
        (b"model_a,model_b,winner\nx,y,a\n", "rank_votes", "--votes"),
        (b"prompt,north,topic\nq,a,b\n", "models=", "--model"),
        (b"prompt,north,south,feedback\nq,a,b,c\n", "models=", "--model"),
    ],
)
def test_a_source_that_cannot_be_ranked(cli, content, argument, flag):
    [file] = save(content)
    with pytest.raises(EvenhandError) as caught:
        rank_models(file)
    check_wording(str(caught.value), cli("rank", file).err, argument, flag)


def test_the_note_on_which_columns_are_models(cli):
    [file] = save(b"prompt,north,south\nq,a,b\n")
    with pytest.warns(EvenhandWarning, match="Read these columns"):
        in_python = " ".join(rank_models(file).notes)
    check_wording(in_python, " ".join(cli("rank", file, "--json").json["notes"]), "models=", "--model")
