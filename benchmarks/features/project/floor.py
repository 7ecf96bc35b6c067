"""The least that `score --metric exact_match --json` must do, with no evenhand, no checks and no statistics.

It reads every row before it scores any, stores each long text once, and prints a result for each row.
"""

import json
import sqlite3
import sys
from hashlib import blake2b
from pathlib import Path

from pydantic_core import from_json


def rows():
    with Path(sys.argv[1]).open(encoding="utf-8") as lines:
        yield from map(from_json, lines)


def stored(text):
    key = blake2b(text.encode(), digest_size=16).hexdigest()
    database.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", (key, text))
    return key


count = sum(1 for _ in rows())
with sqlite3.connect("floor.sqlite3") as database:
    database.executescript("CREATE TABLE items (data); CREATE TABLE texts (hash PRIMARY KEY, text)")
    for row in rows():
        passed = row["output"] == row["expected"]
        result = {"id": row["id"], "metric": "exact_match", "score": float(passed), "passed": passed}
        texts = {name: stored(row[name]) for name in ("input", "output", "expected")}
        item = row | texts | {"context": list(map(stored, row["context"])), "result": result}
        database.execute("INSERT INTO items VALUES (?)", [json.dumps(item)])
        print(json.dumps(result))
print(count, "rows")
