"""Joining the pieces in which OpenAI's chunks bring each tool call."""

import json
from collections.abc import Iterable
from typing import Any

from evenhand.core.text import join_pieces


def with_calls_joined(steps: Iterable[Any]) -> list[Any]:
    """Return a stream's steps with each call whole, in the place of its first piece."""
    joined: list[Any] = []
    latest: dict[int, dict[str, Any]] = {}
    for step in steps:
        match step:
            case {"index": int(index), "function": dict(piece)} if isinstance(piece.get("arguments") or "", str):
                if index not in latest or _starts_another(step, latest[index]):
                    latest[index] = {**step, "function": {"name": "", "arguments": ""}}
                    joined.append(latest[index])
                function = latest[index]["function"]
                if piece.get("name") != function["name"]:  # Some services repeat it in each piece.
                    function["name"] += str(piece.get("name") or "")
                function["arguments"] = join_pieces([function["arguments"], piece.get("arguments") or ""])
            case _:
                joined.append(step)
    return joined


def _starts_another(step: dict[str, Any], call: dict[str, Any]) -> bool:
    """An agent's next request to its model counts from 0 again, and some services give every call that index."""
    if step.get("id") and step["id"] != call.get("id"):
        return True
    if not step["function"].get("name"):
        return False
    if not step.get("id") and call["function"]["name"] not in ("", step["function"]["name"]):
        return not call.get("id") or bool(call["function"]["arguments"])
    try:
        json.loads(call["function"]["arguments"])
    except (ValueError, RecursionError):
        return False
    return True
