"""Telling a path that finds an empty list from one that is wrong. JMESPath gives `[]` for both."""

from collections.abc import Sequence
from typing import Any

from evenhand.core.decoding import decoded


def absent_key(path: str, documents: Sequence[Any]) -> str | None:
    """Return a key that a path looks up and never finds, unless the path ends with a default of its own."""
    import jmespath
    from jmespath.visitor import TreeInterpreter

    is_found: dict[str, bool] = {}

    class WatchingInterpreter(TreeInterpreter):
        def visit_field(self, node: Any, value: Any) -> Any:
            if value is not None:
                key = node["value"]
                is_found[key] = is_found.get(key, False) or (isinstance(value, dict) and key in value)
            return super().visit_field(node, value)

        def visit_function_expression(self, node: Any, value: Any) -> Any:
            if node["value"] == "from_json":
                return decoded(self.visit(node["children"][0], value))
            return super().visit_function_expression(node, value)

    tree: Any = jmespath.compile(path).parsed
    if tree["type"] == "or_expression" and tree["children"][-1]["type"] == "literal":
        return None
    interpreter = WatchingInterpreter()
    for document in documents:
        interpreter.visit(tree, document)
    return next((key for key, found in is_found.items() if not found), None)
