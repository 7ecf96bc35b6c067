"""The top of a report."""

import pytest

from evenhand import run, score_file
from evenhand.report.html import to_html
from evenhand.report.sections import Document, Section, Table


def page(headline, *blocks):
    return "".join(to_html(Document("title", headline, {}, [Section("Part", blocks=blocks)], "")))


@pytest.mark.parametrize(
    ("mark", "start"), [(0.9, "Failed.</h1> <p>The mean of exact_match, 0.500, is under 0.9."), (0.5, "exact")]
)
@pytest.mark.parametrize("options", [[], ["--no-texts"]])
def test_a_missed_mark_comes_first(cli, mark, start, options):
    with run():
        score_file([{"output": each, "expected": "a"} for each in "ab"], "exact_match", fail_under=mark)
    assert f"<h1>{start}" in cli("report", "--format", "html", *options).out


@pytest.mark.parametrize(
    ("verdict", "rest"),
    [
        ("Drift: right fell from 0.90 to 0.50.", "There are 2 falls in all. The newest run is a gap."),
        ("It is not known whether the judge is as good as a person: on 30 cases, it agrees 85.6% of the time.", "Ok."),
    ],
)
def test_only_the_verdict_is_the_heading(verdict, rest):
    assert f"<h1>{verdict}</h1> <p>{rest}</p>" in page(f"{verdict} {rest}")


def test_a_page_spells_out_an_interval():
    shown = page("", Table("", ["", "judge"], [["Accuracy", "81.5% (76, 86)"], ["Kappa", "0.10 (-0.05, 0.30)"]]))
    assert "<small>76% to 86%</small>" in shown and "<small>-0.05 to 0.30</small>" in shown
