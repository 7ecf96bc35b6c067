"""Telling the reasoning in a model's raw text from its answer: between tags such as `<think>`, or in a channel."""

import re
from typing import NamedTuple

_OPENED = re.compile(
    r"\s*+(?:<(?P<tag>think(?:ing)?)(?: [^<>]*+)?>|\[(?-i:THINK)\])(?P<thought>.*?)(?:</(?P=tag)>|\[/THINK\]|\Z)\s*+",
    re.DOTALL | re.IGNORECASE,
)
_OPENING = re.compile(r"<think(?:ing)?>|\[THINK\]", re.IGNORECASE)
_CLOSING = r"(?:</think(?:ing)?>|\[/THINK\])"
# Some chat templates open the tag themselves, so that the reply only closes it. A tag that is quoted, or that stands as
# a word within a sentence, is only mentioned.
_CLOSED = re.compile(rf"(?:(?:(?<![ `'\"(])|(?<=[.!?] )){_CLOSING}|{_CLOSING}(?=[\w\r\n]))\s*+", re.IGNORECASE)
_LATER = re.compile(
    rf"(```.*?(?:```|\Z))|(?:(?<![ `'\"(])|(?<=[.!?] ))(?:{_OPENING.pattern}).*?(?:{_CLOSING}|\Z)"
    rf"|(?<= )(?:{_OPENING.pattern})(?:(?!{_OPENING.pattern}).)*?{_CLOSING}",
    re.DOTALL | re.IGNORECASE,
)
_HARMONY_START = re.compile(r"\s*+(?:<\|start\|>assistant[^<]*+)?<\|channel\|>")
_HARMONY_END = re.compile(r"<\|(?:end|return)\|>|(?<=<\|call\|>)")


class ThinkingAndAnswer(NamedTuple):
    """A reply's text, split where its reasoning ends."""

    thinking: str
    answer: str


def may_think(text: str) -> bool:
    """Return whether a text could hold reasoning. It is much quicker than `split_thinking`."""
    return "<|channel|>" in text or (("<" in text or "[" in text) and "think" in text.lower())


def split_thinking(text: str) -> ThinkingAndAnswer:
    """Split off the reasoning that a text starts with. If that is never closed, there is no answer."""
    if _HARMONY_START.match(text):
        return _split_channels(text)
    thoughts = []
    start = 0
    while block := _OPENED.match(text, start):
        thoughts.append(block["thought"].strip())
        start = block.end()
    if thoughts:
        return ThinkingAndAnswer("\n".join(thoughts).strip(), without_stray_closing(text[start:]))
    if end := _lone_closing(text):
        return ThinkingAndAnswer(text[: end.start()].strip(), without_stray_closing(text[end.end() :]))
    return ThinkingAndAnswer("", text)


def without_stray_closing(answer: str) -> str:
    """Return an answer whose reasoning is known to be elsewhere, without a closing tag that has nothing after it."""
    end = _lone_closing(answer)
    return answer[: end.start()].rstrip() if end and end.end() == len(answer) else answer


def _lone_closing(text: str) -> re.Match[str] | None:
    """Return the first closing tag, if nothing opened it and it is not in a block of code."""
    end = _CLOSED.search(text)
    before = text[: end.start()] if end else ""
    is_in_code = before.count("```") % 2 == 1
    return None if is_in_code or _OPENING.search(before) else end


def _split_channels(text: str) -> ThinkingAndAnswer:
    """Split a text in OpenAI's harmony format, where only the final channel answers. A call keeps its markup."""
    thoughts, answers = [], []
    for message in filter(str.strip, _HARMONY_END.split(text)):
        header, _, body = message.partition("<|message|>")
        if " to=" in header or "<|channel|>" not in header:
            answers.append(message)
        elif "<|channel|>final" in header:
            answers.append(body)
        else:
            thoughts.append(body)
    return ThinkingAndAnswer("\n".join(thoughts).strip(), "\n".join(answers))


def without_later_thinking(answer: str) -> str:
    """Return an answer without any reasoning in its midst. A tag that is in code, or only mentioned, opens none."""
    return _LATER.sub(lambda found: found[1] or "", answer) if may_think(answer) else answer


def without_thinking(text: str) -> str:
    """Return a reply's text without the reasoning that it starts with."""
    return split_thinking(text).answer if may_think(text) else text
