import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

import evenhand


@pytest.mark.parametrize(("kind", "mode"), [("nfs4", "delete"), ("cifs", "delete"), ("ext4", "wal")])
def test_wal_mode_is_left_on_a_network_disk_even_for_files_that_had_it(server, project, monkeypatch, kind, mode):
    def judge():
        with evenhand.run(budget=1):
            return evenhand.score("hallucination", "Hello", judge="gpt-4o")

    assert judge()
    mounts = [("/", "ext4"), (project, kind), (project / "elsewhere", "nfs")]
    listed = [SimpleNamespace(mountpoint=str(place), fstype=each, opts="rw") for place, each in mounts]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: listed)
    assert judge() and len(server.calls) == 1
    files = list(project.rglob("*.sqlite3"))
    assert len(files) == 2
    for file in files:
        with closing(sqlite3.connect(file)) as database:
            assert database.execute("PRAGMA journal_mode").fetchone() == (mode,)
