import sqlite3
from contextlib import closing
from dataclasses import dataclass

import evenhand
from evenhand.core.images import Image
from evenhand.data.images.opening import ImageOpener
from evenhand.store.records import FILE_NAME, MIGRATIONS, RunStore, open_records
from harness.pictures import noise
from tests.support.released import restore

FIRST, SECOND = (ImageOpener().open(noise(seed, side=30)) for seed in (1, 2))


@dataclass(frozen=True)
class Item:
    images: tuple[Image | None, ...]


def record(*items):
    with evenhand.run() as run:
        recording = run.record("outputs")
        for item in items:
            recording.add(item)
    return recording.items(Item)


def stored(project):
    with closing(sqlite3.connect(project / ".evenhand" / FILE_NAME)) as connection:
        return [data for (data,) in connection.execute("SELECT data FROM images ORDER BY rowid")]


def test_an_image_is_stored_once_and_goes_with_the_last_run_that_has_it(project):
    remote = Image.at_url("https://example.com/a.png")
    one = record(Item((FIRST, SECOND)), Item((FIRST, remote)))
    two = record(Item((FIRST,)))
    assert stored(project) == [FIRST.read(), SECOND.read(), b""]
    assert list(one) == [Item((FIRST, SECOND)), Item((FIRST, remote))]
    with closing(open_records(project / ".evenhand")) as database:
        RunStore(database).delete([one.run])
    assert SECOND.read()[100:200] not in (project / ".evenhand" / FILE_NAME).read_bytes()
    assert [item.images[0].read() for item in two] == stored(project) == [FIRST.read()]


def test_an_item_is_kept_when_its_images_file_has_gone(project):
    (project / "a.png").write_bytes(FIRST.read())
    image = ImageOpener(folders=[project.resolve()]).open("a.png")
    (project / "a.png").unlink()
    assert list(record(Item((image, SECOND)))) == [Item((None, SECOND))]


def test_records_from_before_images_take_them_and_lose_nothing(project):
    path = project / ".evenhand" / FILE_NAME
    restore("records-4.sql", path)

    def items():
        with closing(sqlite3.connect(path)) as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            return version, connection.execute("SELECT data FROM items ORDER BY id").fetchall()

    version, before = items()
    assert version == 4 and before
    assert next(iter(record(Item((FIRST,))))).images[0].read() == FIRST.read()
    version, after = items()
    assert (version, after[:-1]) == (len(MIGRATIONS), before)
