"""Settings from arguments, the environment, a profile and pyproject.toml, in that order."""

import os
import re
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from evenhand.core.errors import SettingsError, unknown_name
from evenhand.core.model_options import ModelOptions, StrictModel

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_duration(text: str) -> float:
    """Return the seconds in a duration such as "90", "30m", "12h", "7d" or "2w"."""
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smhdw]?)", text.strip().lower()):
        return float(match[1]) * _SECONDS[match[2]]
    raise SettingsError(f"{text!r} is not a duration. Write seconds, or a number with s, m, h, d or w, as in 7d.")


Share = Annotated[float, Field(ge=0, le=1)]
Dollars = Annotated[float, Field(ge=0, le=1e9)]
Duration = Annotated[
    float, Field(ge=0), BeforeValidator(lambda value: parse_duration(value) if isinstance(value, str) else value)
]


def _not_an_address(value: object) -> object:
    # A Path has already lost the second slash. The address itself is not repeated, as it may hold a password.
    if found := re.match(r"([A-Za-z][\w+.:-]+):/", str(value)):
        raise ValueError(f"It must be a folder, not a {found[1]}:// address. For conversations, see `export`.")
    return value


Folder = Annotated[Path, BeforeValidator(_not_an_address)]


class PriceSettings(StrictModel):
    """A model's prices, in dollars per million tokens."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None
    cache_write: Dollars | None = None
    """The price of a write to the prompt cache. By default it is a quarter more than `input`."""


class JudgeSettings(ModelOptions):
    """A named judge: one `model` with its options, a panel of `judges`, or a cascade from `cheap` to `strong`."""

    model: str | None = None
    judges: list[str] | None = None
    strategy: str | None = None
    weights: list[float] | None = None
    trim_percent: float | None = None
    early_stop: bool | None = None
    threshold: Share | None = None

    cheap: list[str] | str | None = None
    strong: str | None = None
    margin: Share | None = None
    agreement: Annotated[float, Field(gt=0, lt=1)] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.api_key is not None:
            raise ValueError("A key does not belong in a file. Name its variable with api_key_env.")
        if self.client is not None:
            raise ValueError("A client can be given only in Python, to a judge's constructor.")
        kinds = (self.model, self.judges, self.strong)
        if sum(kind is not None for kind in kinds) != 1 or (self.cheap is None) != (self.strong is None):
            raise ValueError("A judge needs either `model`, or `judges`, or both `cheap` and `strong`.")
        return self


class Settings(StrictModel):
    """A run's settings. `help(evenhand.run)` shows these descriptions."""

    judge_model: str | None = Field(default=None, description="The name of the default judge.")
    threshold: Share = Field(default=0.7, description="The pass mark.")
    budget: Dollars | None = Field(default=None, description="The most dollars that one run may spend.")
    max_concurrency: int = Field(default=10, ge=1, le=1000, description="The most hosted calls in flight at once.")
    max_retries: int = Field(default=3, ge=0, le=20, description="The most further attempts at a call.")
    timeout: Annotated[Duration, Field(gt=0)] = Field(
        default=120.0, description="The seconds allowed for one attempt, or for one call to a function or service."
    )
    max_output_tokens: int = Field(default=2048, ge=1, description="The cap on a reply, reasoning included.")
    requests_per_minute: float | None = Field(default=None, gt=0, description="A limit on each model's requests.")
    tokens_per_minute: float | None = Field(default=None, gt=0, description="A limit on each model's tokens.")
    min_coverage: Share = Field(default=0.95, description="With a smaller share scored, a summary is inconclusive.")
    min_effect: Share = Field(default=0.02, description="The smallest fall in a mean that can be a regression.")
    offline: bool = Field(default=False, description="Use only cached replies.")
    cache_enabled: bool = Field(default=True, description="Whether replies are stored and reused.")
    cache_ttl: Duration | None = Field(default=None, description='When replies expire: seconds, or "12h" or "7d".')
    cache_dir: Folder = Field(default=Path(".evenhand/cache"), description="The folder for cached replies.")
    records_dir: Folder = Field(default=Path(".evenhand"), description="The folder for runs, facts and grades.")
    prices: dict[str, PriceSettings] = Field(default_factory=dict, description="Your own prices, by model.")
    judges: dict[str, JudgeSettings] = Field(default_factory=dict, description="Your named judges.")
    prompts: dict[str, str] = Field(default_factory=dict, description="Your own prompts, by built-in metric.")


_NESTED = ("prices", "judges", "prompts")


def load_settings(profile: str | None = None, **arguments: Any) -> Settings:
    """Return the settings for the current folder and environment. An argument of None counts as not given."""
    return settings_at(Path.cwd(), os.environ, profile, arguments)


def suite_settings(
    root: Path,
    started_in: Path,
    environ: Mapping[str, str],
    workers: int,
    profile: str | None = None,
    arguments: Mapping[str, Any] | None = None,
) -> Settings:
    """Return the settings of a pytest run, with its rate limits shared out among its `workers`.

    They are those of pytest's `root` or, if that has none, of the folder that it was `started_in`. The current folder
    is never used, because a test may have moved away from the project and its budget.
    """
    settings = settings_at(root if has_settings(root) else started_in, environ, profile, arguments or {})
    limits = settings.model_dump(include={"requests_per_minute", "tokens_per_minute"}, exclude_none=True)
    return settings.model_copy(update={name: limit / workers for name, limit in limits.items()})


def settings_at(
    folder: Path, environ: Mapping[str, str], profile: str | None, arguments: Mapping[str, Any]
) -> Settings:
    """Return the settings for a program in `folder`, with their folders made absolute."""
    project = nearest_pyproject(folder)
    table = _read_table(project) if project else {}
    profiles = table.pop("profiles", {})
    if not isinstance(profiles, dict):
        raise SettingsError(f"{project}: [tool.evenhand.profiles] must hold one table for each profile.")
    # Every profile is checked, so that a mistake in the one for CI shows on a laptop.
    for name, values in profiles.items():
        Settings.checked(values, f"{project}, [tool.evenhand.profiles.{name}]")

    profile = profile or environ.get("EVENHAND_PROFILE")
    if profile and profile not in profiles:
        raise SettingsError(unknown_name("profile", profile, profiles))

    merged: dict[str, Any] = {}
    for source, values in (
        (f"{project}, [tool.evenhand]", table),
        ("The profile", profiles.get(profile, {})),
        ("The EVENHAND_ variables", _environment(environ)),
        ("The arguments", {key: value for key, value in arguments.items() if value is not None}),
    ):
        Settings.checked(values, source)
        for key, value in values.items():
            merged[key] = (merged.get(key, {}) | value) if key in _NESTED else value

    settings = Settings.model_validate(merged)
    root = project_root(folder)
    folders = {key: root / getattr(settings, key).expanduser() for key in ("cache_dir", "records_dir")}
    return settings.model_copy(update=folders)


def project_root(here: Path) -> Path:
    """Return the folder of the nearest pyproject.toml, or `here` if there is none."""
    project = nearest_pyproject(here)
    return project.parent if project else here


def checkout_root(here: Path) -> Path | None:
    """Return the top folder of the git clone or worktree that a folder is in, if it is in one."""
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), None)


def has_settings(here: Path) -> bool:
    """Return whether the nearest pyproject.toml has a [tool.evenhand] table."""
    project = nearest_pyproject(here)
    return bool(project and _read_table(project))


def nearest_pyproject(here: Path) -> Path | None:
    """Return the pyproject.toml in this folder or the nearest one above it."""
    return next((path for folder in (here, *here.parents) if (path := folder / "pyproject.toml").is_file()), None)


def _read_table(project: Path) -> dict[str, Any]:
    try:
        return dict(tomllib.loads(project.read_text(encoding="utf-8-sig")).get("tool", {}).get("evenhand", {}))
    except (OSError, ValueError, TypeError) as error:
        raise SettingsError(f"{project} cannot be read: {error}") from None


def _environment(environ: Mapping[str, str]) -> dict[str, str]:
    keys = {key.upper(): key for key in Settings.model_fields if key not in _NESTED}
    values = {}
    for variable, value in environ.items():
        name = variable.removeprefix("EVENHAND_")
        if name == variable or name == "PROFILE" or not value:
            continue
        if name in keys:
            values[keys[name]] = value
        # Other programs may share the prefix, but a near miss is a typing mistake that could drop a budget.
        elif nearest := get_close_matches(name.upper(), [*keys, "PROFILE"], n=1, cutoff=0.8):
            raise SettingsError(f"Unknown variable {variable}. Did you mean EVENHAND_{nearest[0]}?")
    return values
