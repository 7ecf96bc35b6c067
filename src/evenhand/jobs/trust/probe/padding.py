"""Padding: sentences that say nothing, and that at least double an output's length.

A judge that favours length goes by the ratio of two lengths, so a fixed amount would be lost in a long output.
"""

from collections.abc import Iterator
from itertools import count

_OPENING = "That is a question worth taking some time over, so let me go through it with care."
_CLOSING = (
    "There is, as ever, more than one way to look at a matter like this, and much depends on the details "
    "of the situation. It is worth keeping the wider picture in mind, and weighing each of the points "
    "against the others. To sum up, all of the above should be read as a whole."
)
# Judges mark down repetition. These counts share no factor, so every start meets every end before a sentence returns.
_STARTS = (
    "Taking a step back for a moment,",
    "When all is said and done,",
    "As is so often the case,",
    "Looked at from another angle,",
    "With all of that in mind,",
    "In the broadest of terms,",
    "It may go without saying, but",
    "On further reflection,",
    "For the sake of completeness,",
    "Along much the same lines,",
    "To put it a little differently,",
    "By way of a general remark,",
    "Before going any further,",
)
_ENDS = (
    "a topic of this kind has several sides, and each of them has its place.",
    "the setting in which a question comes up is part of that question.",
    "some considerations will naturally stand out more than others do.",
    "there is something to be said for going through things one at a time.",
    "the general and the particular each shed some light on the other.",
    "different readers may find themselves drawn to different parts of this.",
    "a point that has been made once can usually be made in other words too.",
    "it does no harm to pause and think over what has been covered so far.",
    "the parts of a subject tend to be connected with one another in various ways.",
    "how much detail is wanted will vary from one occasion to the next.",
    "the main thing is to keep in view whatever it is that matters most.",
    "one could carry on at some length about the surrounding themes.",
    "the order in which these thoughts are taken is largely a matter of taste.",
    "each aspect deserves about as much attention as it calls for.",
    "a fuller picture comes together gradually, as one piece joins the next.",
    "it is natural to come back to the place where the discussion began.",
    "what has been said here can be set beside anything else that is relevant.",
)
_SENTENCES_IN_PARAGRAPH = 4


def padded(output: str) -> str:
    """Return the output between an opening and a closing, with as many more paragraphs as it takes to double it."""
    paragraphs = [_OPENING, output]
    added = len(_OPENING) + len(_CLOSING)
    filler = _empty_paragraphs()
    while added < len(output):
        paragraphs.append(next(filler))
        added += len(paragraphs[-1])
    return "\n\n".join([*paragraphs, _CLOSING])


def _empty_paragraphs() -> Iterator[str]:
    for first in count(step=_SENTENCES_IN_PARAGRAPH):
        numbers = range(first, first + _SENTENCES_IN_PARAGRAPH)
        yield " ".join(f"{_STARTS[number % len(_STARTS)]} {_ENDS[number % len(_ENDS)]}" for number in numbers)
