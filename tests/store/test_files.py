import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path, PureWindowsPath

import pytest

import evenhand
from evenhand import StoreError
from evenhand.store.connections import file_uri, run_script
from evenhand.store.database import Database
from evenhand.store.records import FILE_NAME

SCORE = ("score", "rows.csv", "--rubric", "Good?")


@pytest.fixture(autouse=True)
def rows(project):
    (project / "rows.csv").write_text("output\nOne\nTwo\n")


def test_migrations_keep_what_was_stored_and_are_all_or_nothing(project):
    def opened(*scripts):
        return Database(project / "x.sqlite3", [partial(run_script, script) for script in scripts])

    first = "CREATE TABLE notes (text);\nINSERT INTO notes VALUES ('kept; whole');\n"
    opened(first).close()
    with pytest.raises(StoreError):
        opened(first, "DELETE FROM notes;\nNONSENSE;\n")
    with closing(opened(first, "ALTER TABLE notes ADD n DEFAULT 1;")) as database:
        assert [tuple(row) for row in database.read("SELECT * FROM notes")] == [("kept; whole", 1)]
    with pytest.raises(StoreError, match="newer evenhand"):
        opened(first)


def test_damaged_records_are_never_overwritten(cli, project, server):
    path = project / ".evenhand" / FILE_NAME
    path.parent.mkdir()
    path.write_bytes(b"not a database" * 100)
    ran = cli(*SCORE)
    assert (ran.code, "damaged" in ran.err, server.calls) == (2, True, [])
    assert path.read_bytes() == b"not a database" * 100


def test_clearing_the_cache_removes_only_replies_wherever_it_is(cli, project, monkeypatch):
    monkeypatch.setenv("EVENHAND_CACHE_DIR", ".")
    (project / ".gitignore").write_text("mine\n")
    cli(*SCORE)
    with closing(sqlite3.connect(project / "evenhand-replies.sqlite3")) as connection, connection:
        connection.execute("UPDATE replies SET stored = stored - 8 * 86400 WHERE rowid = 1")

    assert cli("cache", "clear", "--older-than", "soon").code == 2
    assert cli("cache", "clear", "--older-than", "7d", "--json").json["removed"] == 1
    assert cli("cache", "stats", "--json").json["replies"] == 1
    assert "Removed 1 cached reply" in cli("cache", "clear").out
    assert (project / "rows.csv").exists()
    assert (project / ".gitignore").read_text() == "mine\n"
    assert len(cli("report", "--json").json["checks"]) == 2


def test_the_folder_keeps_itself_out_of_git(project):
    evenhand.score("exact_match", "One", expected="One")
    assert "evenhand-*.sqlite3*" in (project / ".evenhand/.gitignore").read_text()


def test_a_write_never_holds_up_its_thread_nor_passes_an_earlier_one(project):
    def add(number):
        def change(connection):
            connection.execute("INSERT INTO numbers VALUES (?)", [number])
            return threading.current_thread().name

        return database.write(change)

    database = Database(project / "x.sqlite3", [partial(run_script, "CREATE TABLE numbers (n);")])
    with closing(database), closing(sqlite3.connect(database.path)) as rival, ThreadPoolExecutor(1, "own") as thread:
        assert thread.submit(add, 1).result().result(0).startswith("own")
        rival.execute("BEGIN IMMEDIATE")
        behind_the_lock = thread.submit(add, 2).result(10)
        assert not behind_the_lock.done()
        rival.rollback()
        thread.submit(add, 3).result().result()
        assert add(4).result() == "evenhand-store"  # Ctrl-C cannot reach it there.
        assert [row[0] for row in database.read("SELECT n FROM numbers")] == [1, 2, 3, 4]


def test_records_on_a_windows_share_have_an_address_that_sqlite_takes():
    assert file_uri(PureWindowsPath(r"\\server\team share\x#1.db")) == "file:////server/team%20share/x%231.db"
    assert file_uri(PureWindowsPath(r"C:\work\x.db")) == "file:///C:/work/x.db"


@pytest.mark.skipif(os.name == "nt", reason="there is no share to write to")
def test_records_on_a_unc_path_are_read_back(monkeypatch):
    """To POSIX, //tmp/x is /tmp/x. So the folder can be given the address that Windows gives a share."""
    evenhand.score("exact_match", "One", expected="One")
    monkeypatch.setattr(Path, "as_uri", lambda path: PureWindowsPath(f"/{path}").as_uri())
    assert not Path.cwd().as_uri().startswith("file:///")
    assert [case.result.score for case in evenhand.load_run().scored_cases()] == [1]
