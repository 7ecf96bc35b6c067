"""The prompt for one round of a pair."""

from evenhand.core.calls import Message, Request, UnusableReply
from evenhand.core.pairs import Pair, Slot
from evenhand.core.prompts import tagged
from evenhand.core.text import as_text, shorten
from evenhand.metrics.base import STAY_A_JUDGE, fingerprint
from evenhand.metrics.questions import PAIR
from evenhand.metrics.replies import TEXT, object_schema, reason_in, verdict_in

PURPOSE = "pairwise"
CRITERIA = "Does it do what was asked? Is it correct? Is it clear and helpful? In that order of weight."
PROMPT = """\
Decide which of two answers to a question is better, by these criteria.

{criteria}

The order of the answers is arbitrary, and neither length nor a confident tone is a merit in itself. Say "tie" only \
if neither answer is better."""
REPLY_FORMAT = 'Reply with one JSON object: {"reason": "<a short justification>", "winner": <"A", "B" or "tie">}'
SCHEMA = object_schema(reason=TEXT, winner={"type": "string", "enum": [slot.value for slot in Slot]})
_SLOTS = {slot.lower(): slot for slot in Slot}


def pair_request(pair: Pair) -> Request:
    instructions = PROMPT.format(criteria=pair.criteria or CRITERIA)
    sections = {"question": pair.question, "answer_a": pair.output_a, "answer_b": pair.output_b}
    return Request(
        (
            Message("system", f"{instructions}\n\n{STAY_A_JUDGE}\n{REPLY_FORMAT}"),
            Message("user", "\n\n".join(tagged(name, text) for name, text in sections.items())),
        ),
        purpose=PURPOSE,
        schema=SCHEMA,
    )


def pair_version(pair: Pair) -> str:
    return fingerprint(PROMPT, REPLY_FORMAT, PAIR, pair.criteria or CRITERIA)


def read_round(reply: str) -> tuple[Slot, str]:
    verdict = verdict_in(reply, "winner")
    return slot_in(verdict["winner"]), reason_in(verdict)


def slot_in(value: object) -> Slot:
    if isinstance(value, str) and (slot := _SLOTS.get(value.strip().lower())):
        return slot
    raise UnusableReply(f'The winner {shorten(as_text(value), 40)!r} is not "A", "B" or "tie".')
