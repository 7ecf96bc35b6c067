"""Finding a suite's baseline from the suite's own folder, and saying why a baseline that exists was not used."""

import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.core.settings import Settings, checkout_root, nearest_pyproject, project_root
from evenhand.core.streams import Reiterable
from evenhand.core.text import listed
from evenhand.jobs.gate.baseline import FILE_NAME, Baseline, CheckScoring, default_path, load_baseline
from evenhand.jobs.gate.identities import identify
from evenhand.jobs.gate.pairing import pair
from evenhand.jobs.gate.uses import BaselineUse
from evenhand.jobs.score.result import Scores
from evenhand.jobs.stored_runs import StoredRun
from evenhand.judging.metrics.expectations import PASS_RATE
from evenhand.store.run_files import SUFFIX, is_run_file


@dataclass(frozen=True, kw_only=True)
class SuiteBaseline:
    """The baseline of one suite, or its lack.

    Attributes:
        name: The suite's name.
        path: The file that holds it, or would.
        home: That file when the user names none.
        use: What the records keep of it.
        baseline: Its lines, if the file knows the suite.
        unused: If it does not, the baselines that are there or nearby.
    """

    name: str
    path: Path
    home: Path
    use: BaselineUse
    baseline: Baseline | None
    unused: dict[Path, Baseline]

    @classmethod
    def find(cls, suite_file: Path, name: str, given: Path | None) -> "SuiteBaseline":
        """Read the baseline at `given`, or else the nearest that knows the suite. A damaged one is an `InputError`."""
        folder = suite_file.resolve().parent
        home = _home_of(suite_file, name)
        path = given or home
        use, baseline = BaselineUse.of(path)
        if baseline and name in _suites_in(baseline):
            return cls(name=name, path=path, home=home, use=use, baseline=baseline, unused={})
        others = [given] if given else dict.fromkeys([*_nearby(folder), default_path()])
        unused = {each: load_baseline(each) for each in others if each.exists()}
        return cls(name=name, path=path, home=home, use=BaselineUse(file=use.file), baseline=None, unused=unused)

    @property
    def notes(self) -> list[str]:
        """A sentence on each baseline that was not used."""
        return [f"The baseline {path} was not used, as {self._why_unused(path)}." for path in self.unused]

    def doubt(self, scores: Scores, *, is_needed: bool) -> str | None:
        """Return why the gate cannot pass without a baseline: one plainly holds these cases, or it needs one."""
        to_save = self._how_to_save()
        for path, baseline in self.unused.items():
            if (name := _name_of_cases(baseline, scores)) == self.name:
                remedy = f"Move it to {self.path}, or name it with --baseline."
                return f"{path} holds this suite, but was not used, as it is outside the suite's project. {remedy}"
            if name is not None:
                return (
                    f"{path} holds these cases as the suite {name!r}, so it was not used for {self.name!r}. "
                    f"To be held to it, give the suite that `name`. {to_save}"
                )
        lacks = "has no baseline of this suite" if self.path.exists() else "does not exist"
        return f"{self.path} {lacks}. {to_save}" if is_needed else None

    def _how_to_save(self) -> str:
        if is_run_file(self.path):  # Nothing can be added to an export, and another job may need this one.
            return "To make this run the baseline, drop --baseline and run: evenhand baseline save"
        if self.path.suffix == SUFFIX:
            return f"To make this run the baseline: evenhand runs export {shlex.quote(str(self.path))}"
        option = f" {shlex.quote(f'--baseline={self.path}')}" if self.path != self.home else ""
        return f"To make this run the baseline: evenhand baseline save{option}"

    def _why_unused(self, path: Path) -> str:
        names = _suites_in(self.unused[path])
        if self.name in names:
            return "it is outside the suite's project"
        others = f", only {listed(map(repr, names))}" if names else ""
        return f"it has no suite called {self.name!r}{others}"


def saved_at(suite_file: Path, name: str) -> Path | None:
    """Return the nearest baseline that knows a suite, if any does."""
    return next((each for each in _nearby(suite_file.resolve().parent) if _holds(each, name)), None)


def from_records(suite_file: Path, settings: Settings) -> str:
    """Return a suite's path as its run stores it: from the records, so that the project can be moved with them."""
    try:
        return Path(os.path.relpath(suite_file.resolve(), settings.records_dir.resolve())).as_posix()
    except ValueError:  # It is on another drive.
        return str(suite_file.resolve())


def path_for_saving(run: StoredRun, settings: Settings) -> Path:
    """Return the file that a run is saved in unless one is named: the one that its suite reads, or the project's."""
    paths = set()
    for gate in (scores.gate for scores in run.scores):
        if (
            gate
            and gate.file
            and (file := Path(os.path.normpath(settings.records_dir.resolve() / gate.file))).is_file()
        ):
            paths.add(_home_of(file, gate.name))
        else:  # A run from another machine may name a suite that is not here.
            paths.add(default_path())
    if len(paths) > 1:
        raise InputError(
            f"The run {run.info.id} has checks for several baselines: {listed(sorted(map(str, paths)), longest=200)}. "
            "Run and save each suite alone, or name one file for them all with --baseline."
        )
    return paths.pop() if paths else default_path()


def _home_of(suite_file: Path, name: str) -> Path:
    return saved_at(suite_file, name) or project_root(suite_file.resolve().parent) / FILE_NAME


def _nearby(folder: Path) -> list[Path]:
    """Return where a baseline may be: in a folder or above, up to its pyproject.toml or else its checkout's top."""
    top = project_root(folder) if nearest_pyproject(folder) else checkout_root(folder) or folder
    return [each / FILE_NAME for each in (folder, *folder.parents) if each.is_relative_to(top)]


def _holds(path: Path, name: str) -> bool:
    """Return whether a baseline knows a suite. A damaged one counts, so that it is reported and never passed over."""
    try:
        return path.exists() and name in _suites_in(load_baseline(path))
    except InputError:
        return True


def _suites_in(baseline: Baseline) -> list[str]:
    return sorted({line.suite_file for line in baseline.checks if line.suite_file})


def _name_of_cases(baseline: Baseline, scores: Scores) -> str | None:
    """Return the name under which a baseline holds a suite's cases: most on either side pair with the other's."""
    assert scores.gate is not None
    shares = {name: _share_paired(baseline, name, scores) for name in _suites_in(baseline)}
    if shares.get(scores.gate.name):
        return scores.gate.name
    return max((name for name in shares if shares[name] > 0.5), key=shares.__getitem__, default=None)


def _share_paired(baseline: Baseline, name: str, scores: Scores) -> float:
    lines = [line for line in baseline.checks if line.suite_file == name and line.metric != PASS_RATE]
    items = Reiterable(lambda: (replace(each, suite=name) for each in scores.cases if each.result.metric != PASS_RATE))
    pairing = pair(lines, identify(items).checks)
    cases, paired, paired_lines = set(), set(), 0
    for item, line in zip(items, pairing.lines, strict=True):
        cases.add(str(item.case.id))
        if line is not None and not line.why_not_comparable(CheckScoring.of(item)):
            paired.add(str(item.case.id))
            paired_lines += 1
    return min(len(paired) / max(1, len(cases)), paired_lines / max(1, len(lines) - len(pairing.further_trials)))
