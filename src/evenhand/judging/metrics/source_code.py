"""A function's code, in a form that ignores comments and layout and is the same in every version of Python."""

import ast
import inspect
import linecache
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

_NOT_BEHAVIOUR = ("ctx", "kind", "type_comment", "type_ignores")


@dataclass(frozen=True, slots=True)
class SourceCode:
    """What is known of a function's code. Both fields are empty for an object that has none, such as a built-in."""

    text: str = ""
    """Python, to search for the names that it uses."""
    identity: str = ""
    """What to hash. Two functions with the same identity do the same with the same values."""


def as_written(function: Any) -> SourceCode:
    """Return the lines that a function is written on, with their comments and whatever else is on them."""
    try:
        text = inspect.getsource(function)
    except (OSError, TypeError):
        return SourceCode()
    return SourceCode(text=text, identity=text)


def as_parsed(function: Any) -> SourceCode:
    """Return the syntax of a function alone. With no source, as in `python -c`, its bytecode has to do."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if not isinstance(code, CodeType):
        return _definition(as_written(function).text) or SourceCode()
    found = _lambda(code) if code.co_name == "<lambda>" else _definition(as_written(function).text)
    return found or SourceCode(identity=_bytecode(code))


def definitions_used(function: Any, own: SourceCode) -> str:
    """Return the identity of the helpers and constants that a function uses from its own file, and of those they use.

    They count as they are written, so a cache that fills up changes nothing. Imports are not followed, as what they
    bring may be the very code that is being tested.
    """
    code = getattr(inspect.unwrap(function), "__code__", None)
    if not isinstance(code, CodeType):
        return ""
    return _definitions_used("".join(linecache.getlines(code.co_filename)), own.text, code.co_freevars)


@lru_cache(maxsize=256)
def _definitions_used(module_source: str, function_source: str, closed_over: tuple[str, ...]) -> str:
    function = _parse(function_source)
    waiting = _outer_names(function) - set(closed_over) if function else set()
    seen: set[str] = set()
    identities: set[str] = set()
    while waiting:
        name = waiting.pop()
        seen.add(name)
        for statement in _statements_by_name(module_source).get(name, ()):
            identities.add((_definition(ast.unparse(statement)) or SourceCode()).identity)
            waiting |= _outer_names(statement) - seen
    return "".join(sorted(identities))


def _outer_names(node: ast.AST) -> set[str]:
    """Return the names that some code reads, and never binds itself."""
    names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
    bound = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    bound |= {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
    return {each.id for each in names} - bound


@lru_cache(maxsize=8)
def _statements_by_name(module_source: str) -> dict[str, list[ast.stmt]]:
    """Return, for each name in a module, the statements that define it or assign to it."""
    found: dict[str, list[ast.stmt]] = {}
    tree = _parse(module_source)
    for name, statement in _bindings(tree) if tree else ():
        found.setdefault(name, []).append(statement)
    return found


def _bindings(block: ast.AST) -> Iterator[tuple[str, ast.stmt]]:
    for node in ast.iter_child_nodes(block):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                yield from ((each.id, node) for each in ast.walk(target) if isinstance(each, ast.Name))
        else:  # A definition may be under `if`, `try` or `with`.
            yield from _bindings(node)


@lru_cache(maxsize=256)  # A test suite asks for the version at every check.
def _definition(source: str) -> SourceCode | None:
    # Dedenting a nested function would also change the texts in it that span several lines.
    indented = source[:1].isspace()
    tree = _parse(f"if True:\n{source}" if indented else source)
    if tree is None or not tree.body:
        return None
    first = tree.body[0]
    definition = first.body[0] if isinstance(first, ast.If) else first
    for node in ast.walk(definition):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            _simplify_docstring(node, is_read="__doc__" in source)
    return _source_code(definition)


def _simplify_docstring(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, *, is_read: bool) -> None:
    """A docstring is a comment, unless the code or a decorator may use it as a prompt. Then its words count."""
    docstring = ast.get_docstring(node)
    if docstring is None:
        return
    if is_read or node.decorator_list:
        node.body[0] = ast.Expr(ast.Constant(" ".join(docstring.split())))
    else:
        del node.body[0]


def _lambda(code: CodeType) -> SourceCode | None:
    """Find a lambda in its file. Of several on one line, it is the innermost whose body holds its instructions."""
    try:
        lines, _ = inspect.findsource(code)
    except OSError:
        return None
    candidates = _lambdas_by_line("".join(lines)).get(code.co_firstlineno, [])
    if len(candidates) == 1:
        return _source_code(candidates[0])
    # `ast.walk` gives outer nodes first, and `max` keeps the first of equals.
    best = max(reversed(candidates), key=lambda node: _instructions_within(node.body, code), default=None)
    if best is None or not _instructions_within(best.body, code):
        return None
    return _source_code(best)


@lru_cache(maxsize=8)
def _lambdas_by_line(module_source: str) -> dict[int, list[ast.Lambda]]:
    found: dict[int, list[ast.Lambda]] = {}
    tree = _parse(module_source)
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Lambda):
            found.setdefault(node.lineno, []).append(node)
    return found


def _instructions_within(body: ast.expr, code: CodeType) -> int:
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    count = 0
    for line, end_line, column, end_column in code.co_positions():
        if line is None or end_line is None or column is None or end_column is None:
            continue
        if start <= (line, column) < (end_line, end_column) <= end:
            count += 1
    return count


def _parse(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python has already warned of this code once.
            return ast.parse(source)
    except (SyntaxError, ValueError):  # The file has been edited since it was imported.
        return None


def _source_code(node: ast.AST) -> SourceCode:
    return SourceCode(text=ast.unparse(node), identity=_dump(node))


def _dump(node: object) -> str:
    """Write a syntax tree as text. `ast.dump` will not do, because each version of Python adds fields to it."""
    if isinstance(node, list):
        return f"[{','.join(map(_dump, node))}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return f"f{_dump(_merged_texts(node.values))}"
    if not isinstance(node, ast.AST):
        return ascii(node)
    used = {name: value for name, value in ast.iter_fields(node) if value not in (None, [])}
    parts = [f"{name}={_dump(used[name])}" for name in sorted(used) if name not in _NOT_BEHAVIOUR]
    return f"{type(node).__name__}({','.join(parts)})"


def _merged_texts(parts: list[ast.expr]) -> list[ast.expr | str]:
    """Join the neighbouring texts of an f-string, which versions of Python split in different places."""
    merged: list[ast.expr | str] = []
    for part in parts:
        if not isinstance(part, ast.Constant):
            merged.append(part)
        elif merged and isinstance(merged[-1], str):
            merged[-1] += str(part.value)
        elif part.value:
            merged.append(str(part.value))
    return merged


def _bytecode(code: CodeType) -> str:
    constants = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            constants.append(_bytecode(constant))
        elif isinstance(constant, frozenset):  # Its order differs between processes.
            constants.append(ascii(sorted(map(ascii, constant))))
        else:
            constants.append(ascii(constant))
    return ascii((code.co_code, constants, code.co_names, code.co_varnames))
