"""Importing a function that is named as `module:function` or `file.py:function`."""

import os
import pkgutil
import sys
from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import fingerprint
from evenhand.jobs.targets.functions.errors import explained
from evenhand.jobs.targets.functions.fence import ImportFence


@dataclass(frozen=True, slots=True)
class Workplace:
    """Where a function runs, if its folder or its code is not the job's.

    Attributes:
        folder: Its process's working folder.
        import_folders: Its checkout's own copies of the folders on the job's path, such as an installed `src`.
        fence: What keeps the job's code from it, if it is of another checkout.
    """

    folder: Path
    import_folders: tuple[Path, ...]
    fence: ImportFence | None = None


def file_in(reference: str) -> Path | None:
    """Return the file that a reference names, or None if it names a module."""
    path = reference.rpartition(":")[0]
    return Path(path).resolve() if path.endswith(".py") else None


def import_reference(reference: str, noun: str, workplace: Workplace | None = None) -> Any:
    """Return what a reference names, after putting its folders on `sys.path`. `noun` is what an error calls it.

    Only a function's own process may give a `workplace`, as it then moves there.
    """
    file = file_in(reference)
    folders = _folders_for(file) if file else []
    if workplace:
        folders += [workplace.folder, *workplace.import_folders]
    sys.path[:] = dict.fromkeys([*map(str, [*folders, Path.cwd()]), *sys.path])
    fence = workplace.fence if workplace else None
    if fence:
        fence.put_up()
    if workplace:
        os.chdir(workplace.folder)
        os.environ["PWD"] = str(workplace.folder)
    try:
        if file is None:
            return pkgutil.resolve_name(reference)
        module = _module_apart(file) if fence and fence.bars(file) else _module_at(file)
        return reduce(getattr, reference.rpartition(":")[2].split("."), module)
    except (Exception, SystemExit) as error:
        raise InputError(f"The {noun} {reference} cannot be imported. {explained(error)}") from None


def _folders_for(file: Path) -> list[Path]:
    """Return where a file's imports are looked for. Its own checkout comes before the current folder."""
    here = Path.cwd()
    own_checkout = [folder for folder in file.parents if not here.is_relative_to(folder)]
    return [_package_root(file), file.parent, *own_checkout]


def _package_root(file: Path) -> Path:
    """Return the nearest folder above a file that is not itself a package."""
    return next((folder for folder in file.parents if not (folder / "__init__.py").exists()), file.parent)


def _module_at(file: Path) -> ModuleType:
    """Import a file under its usual name, so that its own app finds the same module. If that is taken, make one up."""
    root = _package_root(file)
    names = file.relative_to(root).with_suffix("").parts
    if all(name.isidentifier() for name in names) and _is_found_in(root, names[0]):
        return import_module(".".join(names).removesuffix(".__init__"))
    return _module_apart(file)


def _module_apart(file: Path) -> ModuleType:
    """Import a file under a name that no other module has."""
    name = f"{file.stem}_{fingerprint(file)}"
    if name not in sys.modules:
        spec = spec_from_file_location(name, file)
        assert spec and spec.loader
        sys.modules[name] = module = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _is_found_in(root: Path, name: str) -> bool:
    """Return whether `import name` gives the module or package in a folder that is first on the path."""
    spec = PathFinder.find_spec(name, [str(root)])
    if spec is None or spec.origin is None or name in sys.stdlib_module_names:
        return False
    if spec.submodule_search_locations and (root / f"{name}.py").exists():  # A package hides a file of its name.
        return False
    return name not in sys.modules or getattr(sys.modules[name], "__file__", None) == spec.origin
