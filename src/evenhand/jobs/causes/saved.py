"""A file of causes, which people edit and use again."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from evenhand.core.errors import InputError
from evenhand.core.text import caseless, shorten
from evenhand.data.files import check_writable
from evenhand.data.files.atomic import atomic_write
from evenhand.data.files.versioned import read_versioned
from evenhand.jobs.found_causes import BUILT_IN_CAUSES, UNCLASSIFIED

FORMAT = "evenhand-causes"
VERSION = 1
MOST_CAUSES = 50
LONGEST_NAME = 60
LONGEST_DESCRIPTION = 1000
RESERVED_NAMES = (*BUILT_IN_CAUSES, UNCLASSIFIED)


class SavedCause(BaseModel):
    """One cause in the file."""

    model_config = ConfigDict(extra="forbid")  # A slip in a key must not drop a description.

    name: str
    description: str = ""


class SavedCauses(BaseModel):
    """The contents of the file."""

    model_config = ConfigDict(extra="forbid")

    format: str = FORMAT
    version: int = VERSION
    causes: list[SavedCause]


def read_causes(path: Path) -> dict[str, str]:
    """Return the description of each cause in a file, by its name."""
    saved = read_versioned(path, SavedCauses, FORMAT, VERSION, "file of causes")
    return checked_causes(((each.name, each.description) for each in saved.causes), str(path))


def checked_causes(causes: Iterable[tuple[str, str]], source: str) -> dict[str, str]:
    """Return a user's names and descriptions, each on one line, or raise an `InputError` that names the source."""
    checked: dict[str, str] = {}
    for number, (given_name, description) in enumerate(causes, 1):
        name = " ".join(given_name.split())
        where = f"{source}, cause {number}"
        if not 0 < len(name) <= LONGEST_NAME:
            raise InputError(f"{where}: its name must have 1 to {LONGEST_NAME} characters, not {shorten(name, 80)!r}.")
        if caseless(name) in RESERVED_NAMES:
            raise InputError(f"{where}: {name!r} is always among the causes, so leave it out.")
        if caseless(name) in map(caseless, checked):
            raise InputError(f"{where}: an earlier cause is also called {name!r}.")
        if len(description) > LONGEST_DESCRIPTION:
            raise InputError(f"{where}: its description is over {LONGEST_DESCRIPTION:,} characters.")
        if number > MOST_CAUSES:
            raise InputError(f"{source} has more than {MOST_CAUSES} causes.")
        checked[name] = " ".join(description.split())
    if not checked:
        raise InputError(f"{source} has no cause.")
    return checked


def check_output(path: Path) -> None:
    """Raise if causes cannot be saved at this path. No file is replaced, as it may hold a person's edits."""
    if path.suffix.lower() != ".json":
        raise InputError(f"Cannot write {path}: causes are saved under a name that ends in .json.")
    if path.exists():
        raise InputError(f"{path} exists already, and may hold your edits. Delete it, or choose another name.")
    check_writable(path)


def write_causes(causes: Mapping[str, str], path: Path) -> None:
    """Save the description of each cause, by its name."""
    saved = SavedCauses(causes=[SavedCause(name=name, description=text) for name, text in causes.items()])
    with atomic_write(path) as file:
        file.write(json.dumps(saved.model_dump(), ensure_ascii=False, indent=2) + "\n")
