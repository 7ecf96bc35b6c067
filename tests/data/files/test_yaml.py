"""Rows in YAML."""

import pytest

from evenhand import InputError, score_file
from evenhand.data.files import read_rows

FORMS = {
    "a list": "# Answers, by topic\n- {output: six, expected: six}\n- output: ten\n  expected: nine\n",
    "a mapping around it": "name: ferry\ncases:\n- {output: six, expected: six}\n- {output: ten, expected: nine}\n",
    "documents": "---\noutput: six\nexpected: six\n---\noutput: ten\nexpected: nine\n---\n",
    "anchors": "- &first {output: six, expected: six}\n- <<: *first\n  output: ten\n",
    "json": '[{"output": "six", "expected": "six"}, {"output": "ten", "expected": "nine"}]',
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_has_the_same_rows(form, project):
    (project / "rows.YML").write_text(FORMS[form], encoding="utf-8-sig", newline="\r\n")
    assert [each["score"] for each in score_file("rows.YML", "exact_match").results()] == [1, 0]


def test_a_value_is_a_number_or_a_flag_only_if_it_would_be_written_back_the_same(project):
    written = {"no": "no", "1.10": "1.10", "007": "007", "12:30": "12:30", "2026-01-02": "2026-01-02", "'5'": "5"}
    written |= {"5": 5, "0.5": 0.5, "true": True, "~": None, "": None, "!!python/name:os.sep x": "x"}
    (project / "rows.yaml").write_text("".join(f"- output: {text}\n" for text in written))
    assert [row.get("output") for row in read_rows("rows.yaml", ["output"])] == list(written.values())


BOMB = "- &a0 [x]\n" + "".join(f"- &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Nothing yet\n", "is empty"),
        ("- output: a\n- output: b: c\n", "line 2: not valid YAML"),
        ("- output: a\n  output: b\n", "line 2: .*'output' is given twice"),
        ("- When?\n- Where?\n", "row 1: expected an object"),
        ("- &a {output: *a}\n", "recursive"),
        ("[" * 5000, "nested too deeply"),
        (BOMB, "with its aliases written out"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_yaml_is_refused_with_its_cause(text, cause, project):
    (project / "rows.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_rows("rows.yaml", ["output"])


def test_an_unknown_suffix_is_said_to_be_read_as_csv(project):
    (project / "rows.toml").write_text('[[case]]\noutput = "six"\n')
    with pytest.raises(InputError, match=r"read as CSV, because its suffix is none of .*\.yaml"):
        read_rows("rows.toml", ["output"])
