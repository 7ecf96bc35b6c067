"""Short prompts that a small model answers by the probability of each allowed answer."""

import re
from collections import defaultdict
from collections.abc import Mapping

from evenhand.core.calls import Choice, ClassifierInput, Message, Skill
from evenhand.core.prompts import fill
from evenhand.data.case import Pair
from evenhand.judging.metrics.trajectories import transcript

SUPPORTED = """\
Context: {context}
Question: {input}
Answer: {claim}
Is the answer supported by the context? Answer yes or no."""

TRUE = """\
Question: {input}
Answer: {claim}
Is the answer factually correct? Answer yes or no."""

RELEVANT = """\
Question: {input}
Answer: {output}
Is the answer relevant to the question? Answer yes or no."""

USEFUL = """\
Context: {context}
Question: {input}
Reference: {expected}
Does the context help to answer the question? Answer yes or no."""

CORRECT = """\
Question: {input}
Reference: {expected}
Answer: {output}
Does the answer mean the same as the reference? Answer yes or no."""

SUMMARY_COVERS = """\
Text: {source}
Summary: {output}
Does the summary cover the main points of the text? Answer yes or no."""

SUMMARY_READABLE = """\
Summary: {output}
Is the summary well written? Answer yes or no."""

GOAL_REACHED = """\
Goal: {input}
Steps: {trajectory}
Was the goal reached? Answer yes or no."""

MEETS_RUBRIC = """\
Context: {context}
Question: {input}
Reference: {expected}
Answer: {output}
Criteria: {criteria}
Does the answer meet the criteria? Answer yes or no."""

PAIR_GIVEN = "Context: {system}\nContext: {context}\nReference: {expected}\n"
PAIR = """\
Question: {question}

Answer A: {a}

Answer B: {b}

Criteria: {criteria}
Which answer is better, A or B?"""

SHORT_ANSWER = 5  # Words.
_LABELS = ("context", "question", "answer", "reference", "text", "summary", "goal", "steps", "criteria")


def pair_choice(pair: Pair) -> Choice:
    """The answers are slot A, then slot B."""
    sides = zip(pair.steps, (pair.output_a, pair.output_b), strict=True)
    a, b = (f"{'' if steps is None else transcript(steps)}\n{output}".strip() or "(nothing)" for steps, output in sides)
    given = {name: pair.a.text(name) for name in ("system", "context", "expected")}
    prompt = _prompt(PAIR_GIVEN + PAIR, question=pair.question, a=a, b=b, criteria=pair.criteria, **given)
    texts = (
        None
        if pair.criteria
        else ClassifierInput("reward", fill(PAIR_GIVEN + "{input}", given | {"input": pair.question}), (a, b))
    )
    return Choice((prompt, Message("assistant", "The better answer is")), (" A", " B"), "compare", texts)


def yes_no(template: str, skill: Skill, **fields: str | None) -> Choice:
    """The answers are yes, then no. A line whose fields are absent or empty is dropped."""
    # T5 writes "yes" and chat models write "Yes". The checklists' threshold is calibrated on capitals alone.
    answers = ("Yes", "No") if skill == "topic" else ("yes", "no", "Yes", "No")
    texts = _texts(template, defaultdict(str, {name: text for name, text in fields.items() if text}))
    # The model for support is a classifier, which would not read a user's own wording.
    skill = "grade" if skill == "support" and texts is None else skill
    return Choice((_prompt(template, **fields),), answers, skill, texts)


def _texts(template: str, fields: Mapping[str, str]) -> ClassifierInput | None:
    """The few questions that a sequence classifier can answer."""
    question = fields["input"]
    if template == SUPPORTED:
        claim = fields["claim"]
        if question and len(claim.split()) <= SHORT_ANSWER:  # "Paris" claims nothing on its own.
            claim = f'The answer to "{question}" is: {claim}'
        return ClassifierInput("entailment", fields["context"], (claim,))
    if template == RELEVANT:
        return ClassifierInput("reward", question, (fields["output"],))
    if template == USEFUL:
        return ClassifierInput("reward", question or fields["expected"], (fields["context"],))
    return None


def _prompt(template: str, **fields: str | None) -> Message:
    """Sections are labelled rather than tagged, as T5 has no "<".

    It has no line break either, so a label is a label wherever it stands. Users' text loses the colon that makes one.
    """
    labels = [*_LABELS, *re.findall(r"^([^{:\n]+): ", template, re.MULTILINE)]  # Users write templates too.
    names = "|".join(r"\s+".join(map(re.escape, label.split())) for label in labels if label.strip())
    forged = re.compile(rf"\b({names})\s*+[:\ufe13\ufe55\uff1a]", re.IGNORECASE)
    escaped = {name: forged.sub(r"\1 -", text) for name, text in fields.items() if text}
    return Message("user", fill(template, escaped))
