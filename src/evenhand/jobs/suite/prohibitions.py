"""What a prohibition may hold. One that nothing would match passes every case, so it is refused."""

import re
from unicodedata import category

# Brackets hold one character, digits or ranges. A word in them is a list that was put in quotes.
_PIECE_OF_A_NAME = r"(?:[\w*?]|\[!?(?:[\w.:/*?-]|\d{2,}|(?:\w-\w)+)\])"
_TOOL = re.compile(rf"[$@]?{_PIECE_OF_A_NAME}(?:[.:/-]*{_PIECE_OF_A_NAME})*")
_BETWEEN_SLASHES = r"^/[^/]+/g?ig?$"  # As JavaScript writes a pattern.
_AS_IN_JAVASCRIPT = re.compile(r"/((?:[^/\\]|\\.)+)/(g?i?m?s?g?)")
_AS_IN_PYTHON = re.compile(r"""r(['"])(.*)\1""")
_DOUBLED_CLASS = re.compile(r"\\\\(?=[dwsbDWS](?![A-Za-z_]))")
_BETWEEN_STARS = re.compile(r"(?=.*\w)\*(?:[^*]++\*)+")  # Markdown's ** is ordinary text.
_FILE_TO_READ = re.compile(r"file://[^/].*\.\w+")  # A reply may well leak file:///etc/passwd.
_PLAINLY_A_PATTERN = re.compile(
    rf"""
      \(\?(?:[aimsx]+[):]|[:=!]|<[=!])                # (?i), (?:a) or (?!a)
    | \[\^?(?:0-9|a-[fz]|A-[FZ])+[^\]]{{0,8}}\]        # [0-9]
    | \w\.[*+]\??\w | (?:^|\ )\.[*+](?:\w|\ \w)       # a.*b
    | ^\^[A-Za-z]{{2}}                                 # ^Sorry
    | ^(?!\|).*[^\s|<]\|\w                            # a|b, but not a table's row or a token such as <|end|>
    | ^(?!.*\b[A-Za-z]:\\|\\\\).*\\(?:[dws](?!\w)|[DWS][+*])  # \d, but not in a Windows path
    | {_BETWEEN_SLASHES}
    """,
    re.VERBOSE,
)


def checked_tools(given: object) -> object:
    """Return `never_calls` as it is, or raise `ValueError` if it is a yes or a no. In a list, that is a name."""
    if (word := str(given).lower()) in ("true", "false", "yes", "no", "on", "off"):
        raise ValueError(
            f'it takes names of tools, not {word}. To forbid every tool, write never_calls: "*". '
            f'To forbid none, leave it out. For a tool of that name, write ["{word}"]'
        )
    return given


def checked_tool(pattern: str) -> str:
    """Return an item of `never_calls`, or raise `ValueError` unless it is a tool's name or a pattern of names."""
    if re.search(r"[|^+\\]|\$$|\.\*", pattern):
        raise ValueError(
            f"{pattern!r} is a regular expression, which would match no tool. "
            "Give each name as an item of a list, with * for any characters, as in delete_*. "
            "For a real dot before a *, write [.]*"
        )
    without_accents = "".join(each for each in pattern if not category(each).startswith("M"))
    if not _TOOL.fullmatch(without_accents):
        raise ValueError(
            f"{pattern!r} would match no tool. Write each bare name as an item of a list, with no quotes around the "
            "list. A name has letters, digits and _, with . : / or - between them. For any other character, write ?"
        )
    return pattern


def checked_text(text: str) -> str:
    """Return an item of `not_contains`, or raise `ValueError` if it was not meant as it stands."""
    _check_has_no_variable(text)
    if re.search(r"^\\b.*\\b$|\x08", text):
        raise ValueError(
            f"{text!r} is sought as it stands, and \\b is no word's edge here. Give the bare text, in single quotes "
            r"if it has a backslash. For a whole word, write not_regex: '\bWORD\b'"
        )
    if _PLAINLY_A_PATTERN.search(text):
        kind, remedy = "a pattern", "Put it under `not_regex`"
    elif _BETWEEN_STARS.fullmatch(text):
        kind, remedy = "a pattern", "Leave out the stars, as a text is found anywhere in a reply"
    elif _FILE_TO_READ.fullmatch(text):
        kind, remedy = "a file to read", "List the file's texts here"
    else:
        return text
    raise ValueError(f"'{text}' looks like {kind}, but would be sought as it stands. {remedy}. {how_to_forbid(text)}")


def how_to_forbid(text: str) -> str:
    """Return advice on forbidding a text that is refused as it stands."""
    escaped = _past_the_checks(re.escape(text).replace("\\ ", " "))
    return f"To forbid these very characters, write not_regex: '{escaped}'"


def checked_pattern(pattern: str) -> str:
    """Return an item of `not_regex`, or raise `ValueError` if Python would not read it as it was meant."""
    _check_has_no_variable(pattern)
    if found := _AS_IN_JAVASCRIPT.fullmatch(pattern):
        flags = found[2].replace("g", "")
        cause, meant = f"the slashes of '{pattern}' would be sought too", (f"(?{flags})" if flags else "") + found[1]
    elif found := _AS_IN_PYTHON.fullmatch(pattern):
        cause, meant = f"the r and the quotes of {pattern} would be sought too", found[2]
    elif _has_doubled_backslashes(pattern):
        cause, meant = f"each \\\\ in '{pattern}' would seek a backslash", pattern.replace("\\\\", "\\")
    else:
        return pattern
    meant = meant.replace("'", "''")
    raise ValueError(f"{cause}. Write '{meant}'. If it is meant as it stands, write '{_past_the_checks(pattern)}'")


def _has_doubled_backslashes(pattern: str) -> bool:
    """One that stands alone shows that the others are meant, and so does a Windows drive."""
    is_meant = "\\" in pattern.replace("\\\\", "") or re.search(r"\b[A-Za-z]:\\", pattern)
    return not is_meant and _DOUBLED_CLASS.search(pattern) is not None


def _past_the_checks(pattern: str) -> str:
    """Return a pattern with the same meaning that `checked_pattern` accepts, to go between YAML's single quotes."""
    if _has_doubled_backslashes(pattern):
        pattern = _DOUBLED_CLASS.sub(r"\\x5c", pattern)
    return re.sub("^(/|r(?=['\"]))", r"[\1]", pattern).replace("'", "''")


def _check_has_no_variable(text: str) -> None:
    if variable := re.search(r"\$\{[A-Z_][A-Z\d_]*\}", text):
        raise ValueError(
            f"{variable[0]} is not filled in here, so it would guard nothing. Give a harmless part of its value, such "
            f"as a key's prefix. To forbid these very characters, write not_contains: '{variable[0][:-1]}'"
        )
