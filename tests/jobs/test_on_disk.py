import errno
import os
import tempfile
import threading
import tracemalloc
from dataclasses import replace

import pytest

from evenhand import StoreError, compare_targets, score_file
from evenhand.data.case import Case
from evenhand.jobs import on_disk
from evenhand.jobs.on_disk import DiskDict, DiskList

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
ROWS = [{"input": f"q{n // 2}", "id": n, "expected": "right", "topic": f"t{n % 3}"} for n in range(90)]


@pytest.fixture
def few_held(monkeypatch):
    monkeypatch.setattr(on_disk, "HELD", 2)


def old(input):
    return "right" if int(input[1:]) % 4 else ""


def new(input):
    if input == "q7":
        raise ValueError("no")
    return "right" if int(input[1:]) < 15 else "wrong"


def retrieving(input):
    return {"output": old(input), "context": [input]}


def test_items_come_back_as_they_were_added(few_held):
    cases = [Case(id=n, input=f"配送 \ud83d {n}", metadata={"tags": (n, [1.5, None, True])}) for n in range(6)]
    kept = DiskList(cases[:4])
    assert kept[2] == cases[2]
    kept.append(cases[4])
    kept.append(cases[5])
    assert (list(kept), len(kept)) == (cases, 6)


def test_a_later_value_takes_the_place_of_an_earlier_one(few_held):
    kept = DiskDict()
    for key, value in zip("abcca", range(5), strict=True):
        kept[key] = value
    assert (dict(kept), kept.get("d")) == ({"a": 4, "b": 1, "c": 3}, None)


def test_a_users_own_object_is_not_copied(few_held):
    lock = threading.Lock()
    assert DiskList(Case(metadata={"lock": lock}) for _ in range(4))[3].metadata["lock"] is lock


def test_texts_leave_memory_and_no_file_can_be_found(few_held, tmp_path, monkeypatch):
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    tracemalloc.start()
    kept = DiskList(Case(input=f"{n:02}" * 50_000) for n in range(50))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1_000_000
    assert kept[49].input == "49" * 50_000
    if os.name == "posix":  # Windows shows the name until the file is closed.
        assert not list(folder.iterdir())


def test_a_full_disk_is_a_clear_error(few_held, monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(on_disk, "TemporaryFile", full)
    assert list(DiskList("ab")) == ["a", "b"]
    with pytest.raises(StoreError, match=r"No space left on device.*TMPDIR"):
        DiskList("abc")


@pytest.mark.parametrize(("baseline", "options"), [(old, {"trials": 2}), (retrieving, {"adaptive": True, "seed": 3})])
def test_a_comparison_is_the_same_from_disk(monkeypatch, baseline, options):
    def compared():
        result = compare_targets(ROWS, {"old": baseline, "new": new}, "exact_match", by="topic", **options)
        targets = [replace(each, latency_p50=None, latency_p95=None) for each in result.targets.values()]
        return result.changes, result.slices, result.trials, result.falls, result.adaptive, targets, result.to_rows()

    in_memory = compared()
    monkeypatch.setattr(on_disk, "HELD", 2)
    assert in_memory[0][0].regressed
    assert compared() == in_memory


def test_a_targets_scores_are_the_same_from_disk(monkeypatch):
    def scored():
        result = score_file(ROWS, "exact_match", targets={"new": new}, adaptive=True, fail_under=0.9)
        return result.adaptive, result.to_rows()

    in_memory = scored()
    monkeypatch.setattr(on_disk, "HELD", 2)
    assert 0 < in_memory[0].cases < len(ROWS)
    assert scored() == in_memory
