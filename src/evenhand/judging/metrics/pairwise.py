"""How a model is asked about a pair in one order, and how its answer is read."""

from collections.abc import Mapping

from evenhand.core.calls import Message, Request, TypedQuestion, UnusableReply
from evenhand.core.outcomes import Answered, Outcome
from evenhand.core.prompts import tagged
from evenhand.core.text import as_text, fingerprint, shorten
from evenhand.data.case import Pair
from evenhand.judging.metrics.base import REFERENCE, STAY_A_JUDGE
from evenhand.judging.metrics.choices import PAIR, pair_choice
from evenhand.judging.metrics.replies import TEXT, object_schema, reason_in, verdict_in
from evenhand.judging.metrics.trajectories import transcript
from evenhand.judging.metrics.typed import NO_REASON, as_input
from evenhand.judging.results.pairs import Round, Slot, winner_by_lead
from evenhand.llm.gateway import Model

PURPOSE = "pairwise"
"""What a comparison is called where a metric's name would stand: in costs, checks and baselines."""
CRITERIA = "Does it do what was asked? Is it correct? Is it clear and helpful? In that order of weight."
PROMPT = """\
Decide which of two answers to a question is better, by these criteria.

{criteria}

The order of the answers is arbitrary, and neither length nor a confident tone is a merit in itself. Say "tie" only \
if neither answer is better."""
REPLY_FORMAT = 'Reply with one JSON object: {"reason": "<a short justification>", "winner": <"A", "B" or "tie">}'
SCHEMA = object_schema(reason=TEXT, winner={"type": "string", "enum": [slot.value for slot in Slot]})
MEANINGS = {
    "system": "The system section is the prompt that both answers were written under.",
    "context": "The context is what both answers had to draw on.",
    "expected": REFERENCE,
    "steps_a": "A steps section is what was done on the way to that answer.",
}
_SLOTS = {slot.lower(): slot for slot in Slot}


async def measure_round(pair: Pair, model: Model, sample: int) -> Outcome[Round]:
    """Ask one model which output is better, with output a in slot A."""
    if model.decides:
        return await _decide_round(pair, model, sample)
    if not model.by_probability:
        return await model.answer(pair_request(pair), read_round, sample)
    first = await model.chance(pair_choice(pair), PURPOSE)
    if not isinstance(first, Answered):
        return first
    slot = _SLOTS[winner_by_lead(first.value - 0.5)]
    reason = f"The model's probability that the first answer is better is {first.value:.2f}."
    return Answered(Round(slot, reason, probability=first.value), first.cost, first.snapshots)


async def _decide_round(pair: Pair, model: Model, sample: int) -> Outcome[Round]:
    """Ask a decision model. The other order swaps the texts, and not the choices, which a server may sort."""
    sections = _sections(pair)
    instructions = _instructions(pair, sections)
    if reference := sections.pop("expected", None):
        instructions += f"\n\n{tagged('expected', reference)}"
    about = as_input([tagged(name, text) for name, text in sections.items()])
    question = TypedQuestion("choice", instructions, tuple(slot.value for slot in Slot))
    [outcome] = await model.decide(about, [question], PURPOSE, sample)
    if not isinstance(outcome, Answered):
        return outcome
    first, second, tie = outcome.value
    slot = Slot.TIE if tie >= max(first, second) else _SLOTS[winner_by_lead(first - second)]
    reason = f"The model's probabilities are {first:.2f} for A, {second:.2f} for B and {tie:.2f} for a tie. {NO_REASON}"
    picked = {Slot.A: first, Slot.B: second, Slot.TIE: tie}[slot]
    verdict = Round(slot, reason, probability=first + tie / 2, confidence=picked)
    return Answered(verdict, outcome.cost, outcome.snapshots)


def _sections(pair: Pair) -> dict[str, str]:
    steps_a, steps_b = (None if steps is None else transcript(steps) for steps in pair.steps)
    given = {name: pair.a.text(name) for name in ("system", "context", "expected")}
    asked = {
        "question": pair.question,
        "steps_a": steps_a,
        "answer_a": pair.output_a,
        "steps_b": steps_b,
        "answer_b": pair.output_b,
    }
    return {name: text for name, text in (given | asked).items() if text is not None}


def _instructions(pair: Pair, sections: Mapping[str, str]) -> str:
    meanings = [meaning for name, meaning in MEANINGS.items() if name in sections]
    return "\n".join([PROMPT.format(criteria=pair.criteria or CRITERIA), *meanings])


def pair_request(pair: Pair) -> Request:
    """Return what a hosted model is sent: the criteria, what both sides were given, and the two outputs."""
    sections = _sections(pair)
    instructions = _instructions(pair, sections)
    return Request(
        (
            Message("system", f"{instructions}\n\n{STAY_A_JUDGE}\n{REPLY_FORMAT}"),
            Message("user", "\n\n".join(tagged(name, text) for name, text in sections.items())),
        ),
        purpose=PURPOSE,
        schema=SCHEMA,
    )


def pair_version(pair: Pair) -> str:
    """Return the version of a comparison, which follows its prompts and criteria as a metric's does."""
    return fingerprint(PROMPT, REPLY_FORMAT, PAIR, pair.criteria or CRITERIA)


def read_round(reply: str) -> Round:
    """Return the verdict in a hosted model's reply, or raise `UnusableReply`."""
    verdict = verdict_in(reply, "winner")
    return Round(slot_in(verdict["winner"]), reason_in(verdict))


def slot_in(value: object) -> Slot:
    """Return the slot that "A", "B" or "tie" names in any letter case, or raise `UnusableReply`."""
    if isinstance(value, str) and (slot := _SLOTS.get(value.strip().lower())):
        return slot
    raise UnusableReply(f'The winner {shorten(as_text(value), 40)!r} is not "A", "B" or "tie".')
