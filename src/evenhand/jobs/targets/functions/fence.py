"""Keeping a function of another checkout from importing the job's code, which would hide what that checkout lacks."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

_INSTALLED = {"site-packages", "dist-packages"}


@dataclass(frozen=True, slots=True)
class ImportFence:
    """The roots of the job's code and of a function's. Either may be inside the other."""

    ours: Path
    theirs: Path

    def bars(self, path: str | Path) -> bool:
        """Return whether a file or folder is of the job's own code. A Python that is installed there is not."""
        path = Path(path).resolve()
        if not path.is_relative_to(self.ours) or _INSTALLED.intersection(path.relative_to(self.ours).parts):
            return False
        others = (self.theirs, Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve())
        return not any(self.ours in each.parents and path.is_relative_to(each) for each in others)

    def put_up(self) -> None:
        """Bar the job's code from this process, and from the path of any Python that it starts."""
        sys.path[:] = [each for each in sys.path if not self.bars(each)]
        if paths := os.environ.get("PYTHONPATH"):
            own = (str(self._match_for(each)) if self.bars(each) else each for each in paths.split(os.pathsep))
            os.environ["PYTHONPATH"] = os.pathsep.join(own)
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Find a module as Python would. An editable install may lead to the job's copy without being on the path."""
        finders = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        if not (spec and spec.has_location and spec.origin and self.bars(spec.origin)):
            return spec
        if name.partition(".")[0] == "evenhand":  # The job and this process must run the same one.
            return spec
        module = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
        if self.bars(module.parent) and (own := PathFinder.find_spec(name, [str(self._match_for(module.parent))])):
            return own
        raise ModuleNotFoundError(f"No module named {name!r} in {self.theirs}", name=name)

    def _match_for(self, path: str | Path) -> Path:
        return self.theirs / Path(path).resolve().relative_to(self.ours)
