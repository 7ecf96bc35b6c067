"""The short prompts that a small model answers, by its probability for each allowed answer."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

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

SHORT_ANSWER_WORDS = 5
_LABELS = ("context", "question", "answer", "reference", "text", "summary", "goal", "steps", "criteria")


def pair_choice(pair: Pair) -> Choice:
    """Return the question of which output is better. Its allowed answers are slot A, and then slot B."""
    steps_a, steps_b = pair.steps
    a, b = _side_text(steps_a, pair.output_a), _side_text(steps_b, pair.output_b)
    given = {name: pair.a.text(name) for name in ("system", "context", "expected")}
    prompt = _as_message(PAIR_GIVEN + PAIR, question=pair.question, a=a, b=b, criteria=pair.criteria, **given)
    texts = None
    if not pair.criteria:  # A reward model reads no instructions, so it cannot follow criteria.
        asked = fill(PAIR_GIVEN + "{input}", given | {"input": pair.question})
        texts = ClassifierInput(model="reward", given=asked, judged=(a, b))
    messages = (prompt, Message("assistant", "The better answer is"))
    return Choice(messages=messages, answers=(" A", " B"), skill="compare", texts=texts)


def _side_text(steps: Any, output: str) -> str:
    text = output if steps is None else f"{transcript(steps)}\n{output}"
    return text.strip() or "(nothing)"


def yes_no(template: str, skill: Skill, **fields: str | None) -> Choice:
    """Return a question whose allowed answers are yes, and then no.

    A line of the template is dropped if all its fields are absent or empty.
    """
    # T5 writes "yes" and chat models write "Yes". The checklists' threshold is calibrated on capitals alone.
    answers = ("Yes", "No") if skill == "topic" else ("yes", "no", "Yes", "No")
    texts = _classifier_input(template, defaultdict(str, {name: text for name, text in fields.items() if text}))
    # The model for support is a classifier, which would not read a user's own wording.
    if skill == "support" and texts is None:
        skill = "grade"
    return Choice(messages=(_as_message(template, **fields),), answers=answers, skill=skill, texts=texts)


def _classifier_input(template: str, fields: Mapping[str, str]) -> ClassifierInput | None:
    """Return a question as a sequence classifier reads it, or None if it is not one of the few that those answer."""
    question = fields["input"]
    if template == SUPPORTED:
        claim = fields["claim"]
        if question and len(claim.split()) <= SHORT_ANSWER_WORDS:  # "Paris" claims nothing on its own.
            claim = f'The answer to "{question}" is: {claim}'
        return ClassifierInput(model="entailment", given=fields["context"], judged=(claim,))
    if template == RELEVANT:
        return ClassifierInput(model="reward", given=question, judged=(fields["output"],))
    if template == USEFUL:
        return ClassifierInput(model="reward", given=question or fields["expected"], judged=(fields["context"],))
    return None


def _as_message(template: str, **fields: str | None) -> Message:
    """Fill in a template, so that users' text cannot imitate its labels.

    Sections have labels such as "Answer:" rather than tags, because T5 cannot read "<". It cannot read a line break
    either, so a label is a label wherever it stands. In users' text, the colon that would make one becomes a dash.
    """
    labels = [*_LABELS, *re.findall(r"^([^{:\n]+): ", template, re.MULTILINE)]  # Users write templates too.
    names = "|".join(r"\s+".join(map(re.escape, label.split())) for label in labels if label.strip())
    imitated_label = re.compile(rf"\b({names})\s*+[:\ufe13\ufe55\uff1a]", re.IGNORECASE)
    escaped = {name: imitated_label.sub(r"\1 -", text) for name, text in fields.items() if text}
    return Message("user", fill(template, escaped))
