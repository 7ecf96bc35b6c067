"""The three wire formats of decision models, for the loopback server."""

import json
from dataclasses import dataclass, field

PRICES = {"openai": 0.1, "typesafe": 0.042, "gemini": 0.1}  # Dollars per million input tokens, from the vendors' lists.
IMAGE_TOKENS = 1120
REFUSE = {"type": "refusal"}
_KINDS = {"predicate": "yes_no", "noul": "yes_no", "choice": "choice", "score": "levels"}


@dataclass
class Asked:
    """One question. A decider answers it with a probability of yes, a list of probabilities or a dict for the wire.

    To a choice or levels, one number is the probability of the best answer, and the worst gets the rest. None leaves
    the question out of the response.
    """

    name: str
    kind: str
    instructions: str
    options: list[str]


@dataclass
class Decision:
    """A request, in the same shape for every vendor."""

    vendor: str
    model: str
    input: str
    images: list[dict]
    questions: list[Asked]
    body: dict
    headers: dict = field(default_factory=dict)
    path: str = ""

    @property
    def tokens(self):
        """Counted as a chat's are, at four bytes each, with ten more for the request and for each question."""
        asked = "".join(each.instructions + json.dumps(each.options) for each in self.questions)
        framing = 10 * (1 + len(self.questions))
        return len((self.input + asked).encode()) // 4 + framing + IMAGE_TOKENS * len(self.images)


def favourable(call, question):
    return 0.9


def parse(path, body):
    if path.endswith("systemone"):
        vendor, parts = "typesafe", [{"text": _text(body["state"])}, *body.get("assets", {}).values()]
    else:
        vendor, parts = "gemini" if "v1beta" in path else "openai", body["input"]
        if isinstance(parts, str):
            parts = [{"text": parts}]
        elif vendor == "openai":
            parts = parts[0]["content"]
    if vendor == "openai":
        questions = [_asked(each["name"], each, _openai_options(each)) for each in body["questions"]]
    else:
        questions = [_asked(name, each, list(each.get("criteria") or ())) for name, each in body["questions"].items()]
    text = "".join(part.get("text", "<picture>") for part in parts)
    return Decision(vendor, body["model"], text, [part for part in parts if "text" not in part], questions, body)


def _text(value):
    """System One also takes JSON in place of a text."""
    return value if isinstance(value, str) else json.dumps(value)


def _asked(name, question, options):
    return Asked(name, _KINDS[question["type"]], _text(question["instructions"]), options)


def _openai_options(question):
    return [each["value"] for each in question.get("choices", ())] + [
        each["label"] for each in question.get("levels", ())
    ]


def render(call, given):
    answers = {
        question.name: answer if isinstance(answer, dict) else _answer(call.vendor, question, answer)
        for question, answer in zip(call.questions, given, strict=True)
        if answer is not None
    }
    if call.vendor == "gemini":
        return {"answers": answers, "usage": {"total_input_tokens": call.tokens, "total_tokens": call.tokens}}
    usage = {"input_tokens": call.tokens, "output_tokens": len(answers)}
    if call.vendor == "typesafe":
        return {"model": call.model.replace("latest", "1.14.0"), "answers": answers, "usage": usage}
    usage |= {
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": call.tokens + len(answers),
    }
    return {"model": call.model, "answers": [each | {"name": name} for name, each in answers.items()], "usage": usage}


def _answer(vendor, question, chances):
    if question.kind == "yes_no":
        if vendor == "openai":
            return {"type": "predicate", "probability": chances}
        return {"type": "noul", "noul": chances, "confidence": max(chances, 1 - chances)}
    options = question.options
    if not isinstance(chances, list):
        chances = [chances, *[0] * (len(options) - 2), 1 - chances]
        chances = chances[::-1] if question.kind == "levels" else chances
    answer = {"confidence": max(chances)}
    if question.kind == "choice":
        answer |= {"type": "choice", "choice": options[chances.index(max(chances))]}
        entries = [{"value": option} for option in options]
    else:
        answer |= {"type": "score", "score": sum(level * chance for level, chance in enumerate(chances))}
        entries = [{"value": level, "label": option} for level, option in enumerate(options)]
        if vendor != "openai":
            answer["legend"] = {str(level): option for level, option in enumerate(options)}
    entries = [entry | {"probability": chance} for entry, chance in zip(entries, chances, strict=True)]
    if vendor == "openai":
        return answer | {"probabilities": entries}
    return answer | {"probabilities": {str(entry["value"]): entry["probability"] for entry in entries}}
