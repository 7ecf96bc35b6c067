import os

import pytest

from evenhand.core.errors import InputError
from evenhand.data.files import check_writable, read_rows, write_rows


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl"])
def test_what_is_written_reads_back_with_late_columns(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    write_rows(path, iter([{"id": "東京", "score": -0.5}, {"id": 'a,"b"\nc', "score": None, "more": [1]}]))
    assert [(row.text("id"), row.number_in("score"), row.structured("more")) for row in read_rows(path)] == [
        ("東京", -0.5, None),
        ('a,"b"\nc', None, [1]),
    ]


def test_formulas_stay_text(tmp_path):
    write_rows(tmp_path / "out.csv", [{"=h": text} for text in ("=1+1", " @A1", "+x", "-2+3", "-2", "a=b")])
    lines = (tmp_path / "out.csv").read_text("utf-8-sig").splitlines()
    assert lines == ["'=h", "'=1+1", "' @A1", "'+x", "'-2+3", "-2", "a=b"]


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def rows():
        yield {"id": 1}
        raise KeyboardInterrupt

    (tmp_path / "out.jsonl").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_rows(tmp_path / "out.jsonl", rows())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.pdf", "must end in"), ("no/out.csv", "no folder"), ("link.csv", "also an input")],
)
def test_a_bad_destination_is_refused(tmp_path, name, message):
    (tmp_path / "in.csv").touch()
    (tmp_path / "link.csv").symlink_to("in.csv")
    with pytest.raises(InputError, match=message):
        check_writable(tmp_path / name, inputs=[tmp_path / "in.csv"])


@pytest.mark.parametrize("refused", ["open", "rename"])
def test_a_file_that_another_program_has_open_is_refused_before_the_job(project, cli, server, monkeypatch, refused):
    """Windows refuses to open a file that Excel has for writing, and to rename one that any program is reading."""
    (project / "rows.csv").write_text("output\nHello\n")
    (project / "scores.csv").write_text("Yesterday's")
    real = getattr(os, refused)

    def as_on_windows(path, *arguments, **options):
        if str(path).endswith("scores.csv"):
            raise PermissionError(13, "The file is being used by another process")
        return real(path, *arguments, **options)

    monkeypatch.setattr(os, refused, as_on_windows)
    ran = cli("score", "rows.csv", "--rubric", "Polite?", "--output", "scores.csv")
    assert ran.code == 2 and "scores.csv: another program, such as Excel, has it open" in ran.err
    assert not server.calls and (project / "scores.csv").read_text() == "Yesterday's"
