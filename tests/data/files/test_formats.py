"""One entry in the table of readers adds a file format."""

import tomllib
import zipfile

import pytest

from evenhand import score_file
from evenhand.data.files.formats import READERS
from evenhand.data.files.objects import sheet_of_objects

CASES = '[[case]]\nresponse = "yes"\nright = "yes"\n[[case]]\nresponse = "no"\nright = "yes"\n'


def read_zipped_toml(file):
    cases = tomllib.loads(zipfile.Path(file.path, "cases.toml").read_text())["case"]
    return sheet_of_objects(str(file.path), lambda: enumerate(cases, 1))


def test_a_new_reader_gets_synonyms_and_mapping_and_serves_the_command(cli, project, monkeypatch):
    monkeypatch.setitem(READERS, ".cases", read_zipped_toml)
    with zipfile.ZipFile(project / "new.CASES", "w") as archive:
        archive.writestr("cases.toml", CASES)
    assert score_file("new.CASES", "exact_match", fields={"expected": "right"}).to_dict()["mean"] == 0.5
    assert cli("score", "new.CASES", "--metric", "exact_match", "--map", "expected=right", "--json").json["mean"] == 0.5


@pytest.mark.parametrize("text", ["output,expected\nyes,yes\n", '{"output": "yes", "expected": "yes"}'])
def test_an_unknown_suffix_is_delimited_text_unless_it_is_json(project, text):
    (project / "rows.txt").write_text(text)
    assert score_file("rows.txt", "exact_match").to_dict()["mean"] == 1
