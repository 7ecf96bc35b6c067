"""Every kind of block is drawn in every format that is meant to show it."""

from types import SimpleNamespace
from typing import get_args

import pytest

from evenhand import Interval
from evenhand.report import terminal
from evenhand.report.html import to_fragment, to_html
from evenhand.report.markdown import to_markdown
from evenhand.report.sections import (
    Block,
    Bullets,
    Document,
    Facts,
    Histograms,
    Listing,
    Matrix,
    Plot,
    Point,
    Section,
    Table,
    Verbatim,
)
from evenhand.report.timeline import Moment, Timeline

TABLE = Table("Means", ["Model", "Mean"], [["zebra", "0.50"]])
PROBED = SimpleNamespace(
    flags={}, move=None, probe="cut", id=1, input="zebra", output="a", changed="b", error="No verdict."
)
# One example of each kind of block. Each holds the word "zebra".
EXAMPLES = {
    Table: TABLE,
    Matrix: Matrix("Wins", ["zebra", "okapi"], [[None, 0.6], [0.4, None]]),
    Facts: Facts([("Best", "zebra")]),
    Bullets: Bullets("Models", ["zebra"]),
    Verbatim: Verbatim("Prompt", "zebra"),
    Histograms: Histograms([("zebra", [1] * 10)]),
    Plot: Plot("Cost", "", "Dollars", "{}", [Point(1, Interval(0.5, 0.4, 0.6), label="zebra")]),
    Timeline: Timeline("zebra", [Moment(label="2027-01-31 09:00", value=Interval(0.5, 0.4, 0.6))], text_rows=5),
    Listing: Listing("Probes", "probes", "probed", lambda: [PROBED], brief=TABLE),
}
ONLY_ON_A_PAGE = {Histograms, Plot}


@pytest.mark.parametrize("kind", get_args(Block))
def test_a_block_is_drawn_on_the_page_and_as_text(kind, capsys):
    section = Section("Results", "Done.", [EXAMPLES[kind]])
    document = Document("Report", "Done.", {}, [section], "")
    assert "zebra" in "".join(to_html(document))

    terminal.show(section)
    for text in (capsys.readouterr().out, to_markdown(document), to_fragment(section)):
        assert ("zebra" in text) == (kind not in ONLY_ON_A_PAGE)
