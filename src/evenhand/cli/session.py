"""What all the commands that judge share: their options, their run, its progress and its ending."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, ParamSpec, TypeVar

import typer

from evenhand.cli.estimates import show_estimate
from evenhand.cli.options import Json, Profile, print_json
from evenhand.core.errors import Exit, InputError

if TYPE_CHECKING:
    from evenhand.jobs.evaluation import Evaluation
    from evenhand.judging.judges.base import Judge
    from evenhand.llm.gateway import Run

P = ParamSpec("P")
T = TypeVar("T")

Budget = Annotated[float | None, typer.Option(metavar="DOLLARS", help="The most that this run may spend.")]
Offline = Annotated[bool, typer.Option("--offline", help="Use only stored replies.")]


@dataclass(frozen=True)
class Judging:
    judge: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="local, a named judge or HOST:MODEL, where HOST is openai, anthropic, gemini, azure, bedrock, vertex, "
            "openrouter or ollama. Repeat it for a panel.",
        ),
    ] = None
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="How a panel decides. [default: majority_vote]")
    ] = None
    budget: Budget = None
    max_concurrency: Annotated[int | None, typer.Option(metavar="N", help="Calls in flight at once.")] = None
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Neither read nor store replies.")] = False
    offline: Offline = False
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Estimate the cost, and send nothing.")] = False
    batch: Annotated[
        bool, typer.Option("--batch", help="Use the provider's batch API: half the price, up to a day.")
    ] = False
    ray: Annotated[str | None, typer.Option(metavar="[ADDRESS]", help="Spread the calls over a Ray cluster.")] = None
    profile: Profile = None
    json: Json = False

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that these options override. None is not given."""
        return {
            "budget": self.budget,
            "max_concurrency": self.max_concurrency,
            "cache_enabled": False if self.no_cache else None,
            "offline": self.offline or None,
        }

    @contextmanager
    def session(self, kind: str, files: Sequence[Path]) -> Iterator["Session"]:
        from evenhand.core.settings import load_settings
        from evenhand.llm.gateway import Run
        from evenhand.llm.gateway.current import enter_run
        from evenhand.llm.gateway.estimate import Estimate
        from evenhand.report.terminal import note

        settings = load_settings(self.profile, **self.settings)
        run = Run(
            settings, kind, " ".join(map(str, files)), estimate=Estimate() if self.dry_run else None, fail_fast=True
        )
        session = Session(self, run)
        with enter_run(run, ray=self.ray):
            try:
                yield session
            except _Finished:
                pass
            except KeyboardInterrupt:
                kept = " Replies so far are stored: the same command goes on from there." if run.cache else ""
                note(
                    f"Interrupted.{kept}"
                    + (" Waiting for calls in flight; Ctrl-C again to leave them." if run.flights else "")
                )
                raise
        raise typer.Exit(session.exit_code)


class _Finished(Exception):
    pass


@dataclass
class Session:
    options: Judging
    run: "Run"
    exit_code: Exit = field(default=Exit.DONE, init=False)

    def judge(self) -> "Judge | None":
        """The judge or panel that was named. None leaves it to the job to find the default, if it needs one."""
        from evenhand.judging.judges.registry import ConsensusJudge, resolve_judge

        names, strategy = self.options.judge or [], self.options.strategy
        if strategy and not names:
            raise InputError("--strategy needs a panel: give --judge for each member.")
        if strategy or len(names) > 1:
            return ConsensusJudge(names, strategy or "majority_vote")
        return resolve_judge(names[0]) if names else None

    def work(self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a blocking job under a progress bar. A dry run ends here, with its estimate."""
        from evenhand.llm.gateway.batches import prefetch
        from evenhand.report.progress import progress_bar
        from evenhand.report.terminal import note

        with redirect_stdout(sys.stderr):  # What a user's function prints must not spoil --json.
            if self.options.batch:
                prefetch(self.run, lambda: job(*args, **kwargs), note)
            with progress_bar(self.run.progress, self.run.spend):
                result = job(*args, **kwargs)
        if self.run.estimate is not None:
            estimate = self.run.estimate.to_dict()
            self._end(estimate, lambda: show_estimate(estimate, self.run.settings.budget))
        return result

    def finish(self, evaluation: "Evaluation", **more: Any) -> NoReturn:
        """Print the result, for people or as JSON with `more` keys, and end the command with its exit code."""
        from evenhand.report.terminal import note, show

        for shortfall in evaluation.shortfalls:
            note(shortfall)
        self._end(more | evaluation.to_dict(), lambda: show(evaluation.section()), _exit_code(evaluation))

    def _end(self, data: Mapping[str, Any], for_people: Callable[[], None], code: Exit = Exit.DONE) -> NoReturn:
        from evenhand.report.terminal import note, say

        cut_short = self.run.halted()
        with suppress(BrokenPipeError, SystemExit):  # Rich exits on a closed pipe, but `| head` fails no run.
            if self.options.json:
                print_json({**data, "usage": self.run.usage.to_dict()})
            else:
                for_people()
                if not self.run.dry_run and (self.run.usage.calls or self.run.usage.cached):
                    say(f"{self.run.usage}.", "dim")
        if cut_short:
            note(f"Stopped early. {cut_short}")
        self.exit_code = Exit.INCONCLUSIVE if cut_short else code
        raise _Finished


def _exit_code(evaluation: "Evaluation") -> Exit:
    if not evaluation.conclusive:
        return Exit.INCONCLUSIVE
    return Exit.FAILED if evaluation.passed is False else Exit.DONE
