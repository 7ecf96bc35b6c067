import json

import pytest

from evenhand.data.files import write_rows

RUBRIC = "Is it a good reply?"
RULE = "Fail any reply that offers a refund."


def follower(call):
    """As a judge it likes everything, until it has the rule. As a proposer it has the rule from a note."""
    if not call.schema:
        return RULE if "No refunds" in call.user else "Be careful."
    worth = [
        not (RULE in call.system and "refund" in text)
        for text in map(call.section, ("output", "answer_a", "answer_b"))
        if text is not None
    ]
    if len(worth) == 1:
        return {"reason": "It is polite.", "score": 9 * worth[0]}
    return {"reason": "Both are polite.", "winner": "tie" if worth[0] == worth[1] else "AB"[worth[1]]}


class Shop:
    """Labels by people who fail any offer of a refund, and a judge on the server that does not know it."""

    rubric, rule = RUBRIC, RULE

    def outputs(self, count=40):
        return [
            {"id": f"c{n}", "input": f"Ticket {n // 2}.", "output": f"Reply {n}: have a {gift}."}
            | {"label": "no" if gift == "refund" else "yes", "note": f"No refunds (memo-{n})." * (gift == "refund")}
            for n in range(count)
            for gift in [("refund", "nice day")[n % 2]]
        ]

    def pairs(self, count=30):
        return [
            {"id": n, "instruction": f"Ticket {n}.", "label": "ab"[n % 2], "comment": "No refunds."}
            | dict(zip(("output_a", "output_b")[:: 1 - n % 2 * 2], (f"Sorry, {n}.", f"A refund, {n}."), strict=True))
            for n in range(count)
        ]

    def write(self, rows, name="labels.csv"):
        write_rows(name, rows)
        return name

    def judge_file(self, path, **changes):
        from evenhand import Rubric

        question = {"metric": RUBRIC, "metric_version": Rubric(RUBRIC).version, "criteria": RUBRIC}
        saved = {"format": "evenhand-judge", "version": 1, "judge": "gpt-6-luna", "models": "openai:gpt-6-luna"}
        path.write_text(json.dumps(saved | {"question": question, "learnt": {"guidelines": RULE}} | changes))
        return path.name


@pytest.fixture
def shop(server):
    server.handler = follower
    return Shop()
