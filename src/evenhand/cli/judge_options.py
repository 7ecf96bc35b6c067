"""Defines the options that every command which calls a judge takes."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenhand.cli.options import Json, Profile
from evenhand.core.errors import InputError

if TYPE_CHECKING:
    from evenhand.judging.judges.base import Judge


@dataclass(frozen=True)
class JudgeOptions:
    """The options that choose the judge, limit and route its calls, and name the run."""

    judge: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="local, a named judge or HOST:MODEL, where HOST is openai, anthropic, gemini, azure, bedrock, vertex, "
            "openrouter, ollama, decisions or typesafe. Repeat it for a panel.",
        ),
    ] = None
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="How a panel decides. [default: majority_vote]")
    ] = None
    budget: Annotated[float | None, typer.Option(metavar="DOLLARS", help="The most that this run may spend.")] = None
    max_concurrency: Annotated[int | None, typer.Option(metavar="N", help="Calls in flight at once.")] = None
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Neither read nor store replies.")] = False
    offline: Annotated[bool, typer.Option("--offline", help="Use only cached replies.")] = False
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Estimate the cost, and send nothing.")] = False
    batch: Annotated[
        bool, typer.Option("--batch", help="Use the provider's batch API: half the price, up to a day. Not for grade.")
    ] = False
    ray: Annotated[str | None, typer.Option(metavar="[ADDRESS]", help="Spread the calls over a Ray cluster.")] = None
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="What `evenhand history` knows this run by.")
    ] = None
    profile: Profile = None
    json: Json = False

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that these options override. A value of None leaves its setting as it is."""
        return {
            "budget": self.budget,
            "max_concurrency": self.max_concurrency,
            "cache_enabled": False if self.no_cache else None,
            "offline": self.offline or None,
        }

    @property
    def files(self) -> list[Path]:
        """The files that the judge is read from."""
        from evenhand.core.settings import load_settings
        from evenhand.judging.judges.registry import judge_files

        return judge_files(self.judge or [], load_settings(self.profile))

    def resolve_judge(self) -> "Judge | None":
        """Return the judge or panel that was named. None leaves it to the job to find the default, if it needs one.

        Call this inside the command's run, whose settings hold the named judges.
        """
        from evenhand.judging.judges.registry import ConsensusJudge, resolve_judge

        names = self.judge or []
        if self.strategy and not names:
            raise InputError("--strategy needs a panel: give --judge for each member.")
        if self.strategy or len(names) > 1:
            return ConsensusJudge(names, self.strategy or "majority_vote")
        return resolve_judge(names[0]) if names else None
