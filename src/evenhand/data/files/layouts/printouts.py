"""Reading what a tracer recorded as the printout of a Python object. Nothing in it is run."""

import ast
import re
import warnings
from typing import Any

from evenhand.core.decoding import LONGEST_LITERAL

_CALL = re.compile(r"(Response\w*(Call|WebSearch)|McpCall|ChatCompletionMessage\w*ToolCall)\(\w+=")
_MESSAGE = re.compile(r"""content=('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+") additional_kwargs=\{\}""")


def is_printed_call(text: str) -> bool:
    """Return whether a text starts as the printout of a tool call from OpenAI's SDK does."""
    return bool(_CALL.match(text))


def printed_call(text: Any) -> dict[str, Any] | None:
    """Return the part of a message that a printed `ResponseFunctionToolCall` stands for, or else None."""
    if not isinstance(text, str) or not is_printed_call(text):
        return None
    match _expression(text):
        case ast.Call(func=ast.Name(id="ResponseFunctionToolCall"), keywords=keywords):
            values = {each.arg: each.value.value for each in keywords if isinstance(each.value, ast.Constant)}
            match values:
                case {"call_id": str(id), "name": str(name), "arguments": str(arguments)}:
                    return {"type": "tool_call", "id": id, "name": name, "arguments": arguments}
    return None


def printed_content(text: str) -> str | None:
    """Return the text of a printed message of LangChain's, or None if this is not one."""
    if printed := _MESSAGE.match(text):
        match _expression(printed[1]):
            case ast.Constant(value=str(content)):
                return content.strip()
    return None


def _expression(text: str) -> ast.expr | None:
    if len(text) > LONGEST_LITERAL:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, mode="eval").body
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return None
