"""Saying that a job's figures leave out the cases on which people differed."""

from evenhand.core.text import counted


def about_disputes_left_out(count: int) -> list[str]:
    """Return a sentence for the conclusion, if the user's filter left out any disputed case."""
    if not count:
        return []
    return [f"This leaves out {counted(count, 'disputed case')}, and agreement on undisputed ones flatters a judge."]
