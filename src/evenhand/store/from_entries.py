"""The second half of migration 4: schema 3's entries become evaluations. Like the SQL scripts, it is never edited."""

import json
import sqlite3
from collections import Counter
from typing import Any

from evenhand.store.evaluations import PendingRecords

EntryJson = dict[str, Any]
# For each kind of entry, the kind of evaluation that it belongs to.
_ITEMS = {"score": "scores", "pair": "ranking", "conversation": "grades"}
_SUMMARIES = {"ranking": "ranking", "audit": "audit", "optimization": "optimization", "grade": "grades"}


def migrate(connection: sqlite3.Connection) -> None:
    for run, min_coverage in connection.execute("SELECT id, min_coverage FROM runs").fetchall():
        ended: Counter[str] = Counter()  # A summary came after its items, and ended them.
        tries: Counter[tuple[str, str, int]] = Counter()
        scored: set[tuple[str, str]] = set()
        entries = connection.execute("SELECT kind, data FROM entries WHERE run = ? ORDER BY id", [run])
        while page := entries.fetchmany(1000):
            more = PendingRecords()
            for kind, entry in ((kind, json.loads(data)) for kind, data in page):
                if kind == "tests":
                    more.finish("checks", "checks", entry)
                elif "test" in entry or (kind == "score" and "id" not in entry):
                    more.add("checks", "checks", _check(entry, tries))
                elif kind == "comparison":
                    more.add("comparisons", "comparisons", _pair(entry))
                elif kind == "corrected":
                    correction = {"overall": entry, "models": entry["models"], "pass_fail": entry["pass_fail"]}
                    more.finish(f"scores {ended['scores']}", "scores", {"corrected": correction})
                    ended["scores"], scored = ended["scores"] + 1, set()
                elif job := _ITEMS.get(kind):
                    if kind == "score":  # Files were run together. A row that comes again starts the next one.
                        if (row := (str(entry["id"]), entry["metric"])) in scored:
                            ended[job], scored = ended[job] + 1, set()
                        scored.add(row)
                    item = _score(entry) if kind == "score" else _pair(entry) if kind == "pair" else entry
                    more.add(f"{job} {ended[job]}", job, item)
                else:
                    job = _SUMMARIES[kind]
                    summary = {"min_coverage": min_coverage} | (_audit(entry) if kind == "audit" else entry)
                    more.finish(f"{job} {ended[job]}", job, summary)
                    ended[job] += 1
            more.save(connection, run)
    connection.execute("DROP TABLE entries")


def _score(entry: EntryJson) -> EntryJson:
    return {"case": {name: entry.get(name) for name in ("id", "input", "output")}, "result": _result(entry)}


def _result(entry: EntryJson) -> EntryJson:
    names = ("score", "passed", "reason", "error", "cost", "metric", "metric_version", "judge", "threshold")
    return {name: entry[name] for name in names} | {
        "claims": [{"text": each["claim"], "supported": each["supported"]} for each in entry.get("claims", ())],
        "samples": entry.get("samples", ()),
        "votes": [_result(vote) for vote in entry.get("votes", ())],
    }


def _check(entry: EntryJson, tries: Counter[tuple[str, str, int]]) -> EntryJson:
    if "winner" in entry:
        wanted, share = entry.get("wanted", ["a"]), {"a": 1.0, "b": 0.0, "tie": 0.5}.get(entry["winner"])
        passed = None if share is None else entry["winner"] in wanted
        score = None if share is None else share if "a" in wanted else 1 - share if "b" in wanted else 1 * bool(passed)
        shown = {"input": entry["prompt"], "output": entry["output_a"], "votes": ()}
        item = _score(entry | shown | {"metric": "pairwise", "score": score, "passed": passed, "threshold": 0.5})
        item["compared"] = _pair(entry)
    else:
        item = _score(entry)
    if "test" in entry:
        tries[place := (entry["test"], item["result"]["metric"], entry["number"])] += 1
        check = {name: entry[name] for name in ("test", "number", "label", "asserted", "wanted") if name in entry}
        item["check"] = check | {"attempt": tries[place]}
    return item


def _pair(entry: EntryJson) -> EntryJson:
    cases = {
        side: {"input": entry["prompt"], "output": entry[f"output_{side}"], "model": entry.get(f"model_{side}")}
        for side in "ab"
    }
    return {"pair": cases, "comparison": _comparison(entry)}


def _comparison(entry: EntryJson) -> EntryJson:
    share = entry.get("share", {"a": 1.0, "b": 0.0, "tie": 0.5}.get(entry["winner"]))
    kept = {name: entry.get(name) for name in ("winner", "error", "cost", "judge", "rounds")}
    if "share" in entry and share is not None:  # A ranked pair's `winner` was the side with the greater share.
        kept["winner"] = {("A", "B"): "a", ("B", "A"): "b"}.get(tuple(each["slot"] for each in entry["rounds"]), "tie")
    votes = [_comparison(vote) for vote in entry.get("votes", ())]
    return kept | {"share": share, "reason": entry.get("reason", ""), "votes": votes}


def _audit(entry: EntryJson) -> EntryJson:
    def joined(figures: EntryJson) -> EntryJson:
        ends = figures["intervals"].items()
        return figures | {name: {"estimate": figures[name], "low": low, "high": high} for name, (low, high) in ends}

    return entry | {
        "pairs": entry["kind"] == "pairs",
        "threshold": 0.5 if entry["threshold"] is None else entry["threshold"],
        "judges": {name: joined(figures) for name, figures in entry["judges"].items()},
        "agreement": entry["agreement"] and joined(entry["agreement"]),
    }
