"""An aligned judge's file. It may come from anyone, so it can name a model but no address, header, key or code."""

import json
import re
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from evenhand.core.errors import InputError
from evenhand.core.model_options import Effort
from evenhand.data.files import check_writable
from evenhand.data.files.atomic import atomic_write
from evenhand.data.files.versioned import read_versioned
from evenhand.judging.judges.aligned import Adjustments, AlignedJudge, AlignedQuestion
from evenhand.judging.judges.base import Judge
from evenhand.judging.judges.cascade import Cascade
from evenhand.judging.judges.model import ModelJudge
from evenhand.judging.judges.panel import Panel
from evenhand.llm.providers.vendors import split_name

FORMAT = "evenhand-judge"
VERSION = 1
SUFFIX = ".json"
_CURVE_POINT = re.compile(r"\[\n +([\d.e-]+),\n +([\d.e-]+)\n +\]")
# These options are left out of a file, and the judge that is made without them is still the same one.
_MACHINE_OPTIONS = {"api_key", "api_key_env", "device"}


class Recipe(BaseModel):
    """How to make a judge again. It is like a judge's table in the settings, without what decides where calls go."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    model: str | None = None
    temperature: float | None = None
    reasoning_effort: Effort | None = None
    service_tier: Literal["auto", "default", "flex", "priority"] | None = None
    max_output_tokens: int | None = None
    dtype: str | None = None

    judges: "list[str | Recipe] | None" = None
    strategy: str | None = None
    weights: list[float] | None = None
    trim_percent: float | None = None
    early_stop: bool | None = None

    cheap: "list[str | Recipe] | None" = None
    strong: "str | Recipe | None" = None
    margin: float | None = None
    agreement: float | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = (self.model, self.judges, self.strong)
        if sum(kind is not None for kind in kinds) != 1 or (self.cheap is None) != (self.strong is None):
            raise ValueError("a judge needs either `model`, or `judges`, or both `cheap` and `strong`")
        return self


class SavedJudge(BaseModel):
    """The contents of an aligned judge's file."""

    model_config = ConfigDict(extra="forbid")  # People edit it, and a slip must not drop a guideline.

    format: str = FORMAT
    version: int = VERSION
    conclusion: str = ""
    """What the alignment found, for people. No code reads it."""
    judge: Recipe | str | None
    models: str
    """The name that the base judge's results had when it was aligned."""
    question: AlignedQuestion
    learnt: Adjustments

    @property
    def recipe(self) -> str | dict[str, Any] | None:
        """The base judge as a name or as a table of settings, or None if the file cannot describe it."""
        return self.judge.model_dump(exclude_none=True) if isinstance(self.judge, Recipe) else self.judge


def read_judge(path: Path) -> SavedJudge:
    """Read and check an aligned judge's file."""
    return read_versioned(path, SavedJudge, FORMAT, VERSION, "saved judge")


def write_judge(judge: AlignedJudge, conclusion: str, path: str | PathLike[str]) -> None:
    """Save an aligned judge, with the conclusion of its alignment for people to read."""
    check_output(path)
    saved = SavedJudge(
        conclusion=conclusion,
        judge=recipe_of(judge.base),
        models=judge.models or "",
        question=judge.subject,
        learnt=judge.learnt,
    )
    text = json.dumps(saved.model_dump() | {"judge": saved.recipe}, ensure_ascii=False, indent=2)
    with atomic_write(path) as file:
        file.write(_CURVE_POINT.sub(r"[\1, \2]", text) + "\n")  # Each point of a calibration goes on one line.


def check_output(path: str | PathLike[str]) -> None:
    """Raise if a judge cannot be saved at this path. A file of another kind, such as labels, is never replaced."""
    if Path(path).suffix != SUFFIX:
        raise InputError(f"Cannot write {path}: an aligned judge is known by a name that ends in {SUFFIX}.")
    check_writable(path)
    if Path(path).exists() and Path(path).stat().st_size:
        with Path(path).open("rb") as file:
            if FORMAT.encode() not in file.read(1 << 20):
                raise InputError(f"Cannot write {path}: it holds something other than a judge. Choose another name.")


def recipe_of(judge: Judge) -> Recipe | str | None:
    """Return how to make a judge again, or None if a file must not or cannot say, as for an address or a function."""
    if judge.made_from:
        return judge.made_from
    members = [recipe for each in judge.members if (recipe := recipe_of(each))]
    if len(members) < len(judge.members):
        return None
    if isinstance(judge, Cascade):
        return Recipe(cheap=members[:-1], strong=members[-1], margin=judge.margin, agreement=judge.agreement)
    if isinstance(judge, Panel):
        strategy = judge.strategy
        weights = list(strategy.weights) if strategy.weights else None
        return Recipe(
            judges=members,
            strategy=strategy.name,
            weights=weights,
            trim_percent=strategy.trim_percent,
            early_stop=judge.early_stop,
        )
    if isinstance(judge, ModelJudge) and split_name(judge.name)[0]:
        options = judge.model.providers["write"].options
        given = options.given - _MACHINE_OPTIONS
        if given <= Recipe.model_fields.keys():
            return Recipe(model=judge.name, **{name: getattr(options, name) for name in given})
    return None
