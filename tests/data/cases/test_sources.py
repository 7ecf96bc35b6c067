"""The same cases give the same results, whatever they come in."""

import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import evenhand
from evenhand.data.files import write_rows

CHECKLIST = evenhand.Checklist([{"id": "asks", "description": "Asks about the time"}])
ROWS = [
    {
        "id": f"case-{n}",
        "question": f"When does ferry {n // 2} leave?",
        "contexts": [f"Ferry {n // 2} leaves at six.", 'It\'s daily, "rain or shine".'],
        "model": ("north", "south")[n % 2],
        "answer": "At six, " + "truly " * (n * 7 % 5),
        "reference": "At six,",
        "topic": ("pier", "times", None)[n // 2 % 3],
        "limit": 10 + n // 2,
        "label": ("yes", "no")[n % 3 % 2],
    }
    for n in range(24)
]
VOTES = [
    {"model_a": "x", "model_b": "y", "winner": "ab"[n % 4 // 3], "prompt_id": n, "topic": "pq"[n % 2]}
    for n in range(24)
]
CHATS = [
    {"id": f"chat-{n}", "topic": "pq"[n % 2], "messages": [{"role": "user", "content": f"When {n}?"}]} for n in range(4)
]


def within(output, limit):
    return len(output) <= limit


@evenhand.optimize(evenhand.COPROOptimizer(breadth=2, depth=1), within)
def reply(question: str, context: list[str]) -> str: ...


JOBS = {
    "score": (ROWS, lambda source: evenhand.score_file(source, ["faithfulness", "exact_match", within], by="topic")),
    "rank": (ROWS, lambda source: evenhand.rank_models(source, by="topic")),
    "votes": (VOTES, lambda source: evenhand.rank_votes(source, by="topic")),
    "audit": (ROWS, lambda source: evenhand.audit_judges(source, "gpt-4o", metric="faithfulness")),
    "grade": (CHATS, lambda source: evenhand.grade_file(source, CHECKLIST, by="topic")),
    "optimize": (ROWS, lambda source: reply.optimize(source, quiet=True)),
    "sample outputs": (ROWS, lambda source: evenhand.sample_outputs(source, 5)),
    "sample pairs": (ROWS, lambda source: evenhand.sample_pairs(source, 5)),
}


def sources(rows):
    for name in ("rows.csv", "rows.jsonl"):
        write_rows(name, rows)
    pd.DataFrame(rows).to_csv("pandas.csv")
    pl.DataFrame(rows).write_parquet("rows.parquet")
    yield from ("rows.csv", Path("rows.jsonl"), "pandas.csv", "rows.parquet", iter(rows), pl.DataFrame(rows))
    yield from (pd.DataFrame(rows), pd.read_parquet("rows.parquet"))


def seen(result):
    found = result if isinstance(result, list) else [result.to_dict(), result.to_rows()]
    return json.loads(
        json.dumps(found),
        object_hook=lambda each: {k: v for k, v in each.items() if k not in ("cost", "spent", "calls", "cached")},
    )


@pytest.mark.parametrize("job", JOBS)
def test_every_source_gives_every_job_the_same_results(job, server):
    rows, run = JOBS[job]
    expected, calls = seen(run(rows)), len(server.calls)
    assert calls or job.startswith(("sample", "votes"))
    for source in sources(rows):
        assert seen(run(source)) == expected, source
    assert len(server.calls) == calls  # So the judge was asked the very same things.


def test_several_files_are_read_as_one_with_each_rows_file():
    write_rows("march.csv", ROWS[:10])
    write_rows("april.jsonl", [{key.upper(): value for key, value in row.items()} for row in ROWS[10:]])
    scores = evenhand.score_file(["march.csv", "april.jsonl"], within, by="file")
    assert scores.metrics == evenhand.score_file(ROWS, within).metrics
    assert [(each.value, each.figures.asked) for each in scores.slices] == [("april", 14), ("march", 10)]


def test_a_frames_named_index_is_a_column():
    scores = evenhand.score_file(pd.DataFrame(ROWS).set_index("id"), "exact_match")
    assert next(scores.results())["id"] == "case-0"


@pytest.mark.parametrize("read", [str, pd.read_csv])
def test_a_value_in_a_column_with_no_name_is_noted_unless_it_is_an_index(tmp_path, read):
    path = tmp_path / "rows.csv"
    path.write_text(",output,,expected\n0,a,,a\n1,b,,b\n")
    assert not evenhand.score_file(read(path), "exact_match").notes
    path.write_text(",output,,expected\n0,a,,a\n1,b,lost,b\n")
    with pytest.warns(evenhand.EvenhandWarning, match="column 3 has values but no name"):
        assert evenhand.score_file(read(path), "exact_match").scored == 2
