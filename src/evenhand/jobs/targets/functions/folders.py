"""The folder in which a named function runs, so that two checkouts of one app each open their own files."""

import re
import sys
from collections.abc import Collection
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError
from evenhand.core.settings import checkout_root, project_root
from evenhand.jobs.targets.functions.fence import ImportFence
from evenhand.jobs.targets.functions.importing import Workplace


@dataclass(init=False)
class PythonTarget:
    """A function that is given by name, with the folder in which its process runs.

    Args:
        function: `module:function`, or `file.py:function` with a path from the current folder.
        folder: Where its relative paths start, and where a module is looked for first.
    """

    function: str
    folder: str | PathLike[str]

    @check_arguments
    def __init__(self, function: str, folder: str | PathLike[str]) -> None:
        self.function, self.folder = function, folder


def workplace_of(file: Path | None, folder: str | PathLike[str] | None, files: Collection[Path]) -> Workplace | None:
    """Return where a function runs, given any file that it is in and any folder that the user chose.

    `files` are those of all the job's functions.
    """
    here = Path.cwd()
    fence = _fence_for_file(file, here, files) if file else None
    if folder is not None:
        chosen = Path(folder).resolve()
        if not chosen.is_dir():
            raise InputError(f"There is no folder {folder} for the target to run in.")
        roots = _other_checkout(chosen, here) or (here, chosen)
        if not fence and (file is None or any(chosen.rglob("*.py"))):  # Or else it holds only the file's data.
            fence = _fence_around(chosen, here)
        return Workplace(chosen, _matching_imports(*((fence.ours, fence.theirs) if fence else roots)), fence)
    if file is None or not (found := _other_checkout(file.parent, here) or _other_copy(file, here, files)):
        return Workplace(here, _matching_imports(fence.ours, fence.theirs), fence) if fence else None
    ours, theirs = found
    matching = theirs / here.relative_to(ours)
    nearest = next((each for each in (matching, *matching.parents) if each.is_dir()), theirs)
    return Workplace(nearest, _matching_imports(ours, theirs), fence)


def _fence_for_file(file: Path, here: Path, files: Collection[Path]) -> ImportFence | None:
    """A file in the job's own checkout or project may import any of it, unless it is in a copy of the job's folder."""
    if not _other_checkout(file.parent, here):
        if copy := _other_copy(file, here, files):
            return _fence_around(copy[1], here)
        if file.is_relative_to(checkout_root(here) or project_root(here)):
            return None
    return _fence_around(file.parent, here)


def _fence_around(folder: Path, here: Path) -> ImportFence | None:
    """Return a fence if a folder is in another checkout, or is neither inside the job's folder nor above it."""
    checkout, theirs = checkout_root(here), checkout_root(folder)
    ours = checkout or project_root(here)
    if theirs and theirs != checkout:
        is_a_part = theirs.is_relative_to(ours) and (not checkout or _is_submodule(theirs))
        return None if is_a_part else ImportFence(ours, theirs)
    if folder.is_relative_to(here) or here.is_relative_to(folder):
        return None
    if folder.is_relative_to(ours):
        return ImportFence(here, folder)
    project = project_root(folder)
    return ImportFence(ours, folder if ours.is_relative_to(project) else project)


def _is_submodule(root: Path) -> bool:
    """A submodule is a part of the checkout that holds it, and no other version of that."""
    link = root / ".git"
    return link.is_file() and re.search(rb"\.git/(worktrees/[^/]+/)?modules/", link.read_bytes()) is not None


def _other_checkout(folder: Path, here: Path) -> tuple[Path, Path] | None:
    """Return the root of the job's git checkout and then that of a folder's, if they differ.

    A job that is in no checkout, as in the folder above two, counts as being at the root of one.
    """
    ours, theirs = checkout_root(here) or here, checkout_root(folder)
    return (ours, theirs) if theirs and ours != theirs else None


def _other_copy(file: Path, here: Path, files: Collection[Path]) -> tuple[Path, Path] | None:
    """Return the job's folder and then a copy of it elsewhere, in which a file has the path of one of the job's.

    Inside the job's folder, two files often share a name. So there the job's own must be a target too.
    """
    is_twin = files.__contains__ if file.is_relative_to(here) else Path.is_file
    others = [folder for folder in file.parents if not here.is_relative_to(folder)]
    copy = next((each for each in reversed(others) if is_twin(here / file.relative_to(each))), None)
    return None if copy is None else (here, copy)


def _matching_imports(ours: Path, theirs: Path) -> tuple[Path, ...]:
    """Installed packages stay the job's, as they were built for its Python."""
    folders = (Path(each).resolve() for each in sys.path)
    own = (each for each in folders if each.is_relative_to(ours) and "site-packages" not in each.parts)
    return tuple(matching for each in own if (matching := theirs / each.relative_to(ours)).is_dir())
