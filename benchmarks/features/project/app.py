"""A user's code: two versions of a bot, a metric, and programs that call evenhand."""

import json
import subprocess
import zlib
from itertools import groupby
from pathlib import Path
from urllib.request import urlopen

import evenhand


def rows(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def frame(path):
    import polars

    return polars.read_csv(path)


def v1(input, expected):
    return expected if zlib.crc32(input.encode()) % 100 < 60 else f"Sorry, I cannot help with {input}"


def v2(input, expected):
    return expected if zlib.adler32(input.encode()) % 100 < 65 else f"Please ask our team about {input}"


def overlap(output, expected):
    return len(set(output.split()) & set(expected.split())) / len(set(expected.split()))


def one_by_one(path):
    for row in rows(path):
        assert evenhand.score("answer_relevance", row["output"], input=row["input"]).score is not None


def checks(path):
    """One for each of as many tests, without the time that pytest would take to run them."""
    with evenhand.run() as run, Path(path).open(encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            run.enter_test(f"tests/test_bot.py::test_answer[{row['id']}]")
            evenhand.score("exact_match", row["output"], row["input"], expected=row["expected"])


def live(path):
    checklist = evenhand.Checklist.load("checklist.yaml")
    for row in rows(path):
        chat = evenhand.Conversation(checklist)
        for message in row["messages"]:
            chat.add(message["role"], message["content"])
        assert chat.grade().complete


def pick(path):
    assert not evenhand.best_of("Where is my parcel?", [row["output"] for row in rows(path)]).unjudged


def reward(path):
    function, given = evenhand.reward_function("answer_relevance"), rows(path)
    for batch in (given[start : start + 32] for start in range(0, len(given), 32)):
        assert None not in function([row["input"] for row in batch], [row["output"] for row in batch])


def scored(path):
    return evenhand.score_file(path, "exact_match")


def daily(path):
    for _, day in groupby(rows(path), key=lambda row: row["day"]):
        with evenhand.run(name="prod"):
            evenhand.score_file(list(day), "exact_match")


def compare_with_labels(path):
    """People agree with the metric on a tenth of the cases, drawn at random."""
    targets = {"v1": v1, "v2": v2}
    result = evenhand.compare_targets(path, targets, "exact_match")
    drawn = evenhand.sample_cases(result, len(Path(path).read_text(encoding="utf-8").splitlines()) // 10)
    labels = [row | {"label": "yes" if row["output"] == row["expected"] else "no"} for row in drawn]
    assert evenhand.compare_targets(path, targets, "exact_match", labels=labels).corrected


def label(*arguments):
    """Fifty cases are answered as the page would."""
    command = ["evenhand", "label", *arguments, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        url, move = server.stdout.readline().strip(), {"action": "show"}
        for _ in range(50):
            with urlopen(url, json.dumps({"tab": "1", **move}).encode()) as reply:
                move = {"action": "label", "key": json.load(reply)["case"]["key"], "label": "yes"}
        server.terminate()


def tune(optimizer, path):
    @evenhand.optimize(optimizer=optimizer, metric=overlap)
    def reply(question: str) -> str:
        """Answer the customer."""
        return question

    reply.optimize([{"question": row["input"], "expected": row["expected"]} for row in rows(path)])
