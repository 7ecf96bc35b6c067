"""Opening what 0.2.0 stored, and holding today's output against what it gave."""

import json
import runpy
import shutil
import sqlite3
from contextlib import closing
from math import isclose
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "store" / "released" / "0.2.0"


def sample(name):
    return json.loads((SAMPLES / name).read_text(encoding="utf-8"))


def restore(name, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((SAMPLES / name).read_text(encoding="utf-8"))


def users_code(project):
    """Copy the user's files into the project, and return the names in their app."""
    shutil.copytree(SAMPLES / "project", project, dirs_exist_ok=True)
    return runpy.run_path(str(project / "shop_app.py"))


def lost(then, now, place="$"):
    """Where `now` lacks a key or a value of `then`. It may have further keys."""
    if isinstance(then, dict) and isinstance(now, dict):
        gone = [f"{place}.{key} is gone" for key in then if key not in now]
        return gone + [each for key in then if key in now for each in lost(then[key], now[key], f"{place}.{key}")]
    if isinstance(then, list) and isinstance(now, list | tuple) and len(then) == len(now):
        return [each for at, item in enumerate(then) for each in lost(item, now[at], f"{place}[{at}]")]
    # Some figures are worked out on reading, and their last digits depend on the machine.
    close = isinstance(then, float) and isinstance(now, float) and isclose(then, now, rel_tol=1e-9, abs_tol=1e-12)
    return [] if close or then == now else [f"{place} was {then!r}, and is {now!r}"]
