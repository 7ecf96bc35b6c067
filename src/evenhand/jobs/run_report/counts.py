"""The counts in a job's notes that qualify its figures, and so stay in a report that has no texts."""

import re

_COUNT = r"[\d,]+"
_OPENINGS = re.compile(
    "|".join(
        [
            rf"The figures leave out {_COUNT} blank outputs?, as asked",
            rf"Images were omitted from {_COUNT} rows?",
            rf"Left out {_COUNT} traces? with (nothing to judge|no call to a model or a tool)",
            rf"Left out {_COUNT} pairs? for {_COUNT} missing answers?",
            rf"Left out {_COUNT} votes? between a model and itself",
            rf"Left out {_COUNT} labels? for outputs or pairs that are not being compared",
            rf"Left out {_COUNT} cases? on which the raters are evenly split",
            rf"Left out {_COUNT} rows? with no label",
            rf"This leaves out {_COUNT} disputed cases?, and agreement on undisputed ones flatters a judge",
            rf"In {_COUNT} of {_COUNT} rows?, the (input|output|reference) is an object, and is (judged|used) whole",
        ]
    )
)
"""Each has only fixed words and figures, so nothing of the user's can be in a match."""
_NO_VERDICT = re.compile(rf" (has no verdict on {_COUNT} (case|label)s?), left out of (its|the) figures\.$")


def count_in(note: str) -> str | None:
    """Return a sentence with what a note counts, if it is one on rows that the figures leave out or read in part."""
    if found := _OPENINGS.match(note):
        return f"{found[0]}."
    if found := _NO_VERDICT.search(note):
        return f"A judge {found[1]}."
    return None
