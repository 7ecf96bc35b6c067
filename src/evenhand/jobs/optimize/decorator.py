"""The `@optimize` decorator, and the function that it returns, which can search for better prompts."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from os import PathLike
from typing import Any, Self, Unpack

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError
from evenhand.data.files import ReadOptions
from evenhand.jobs.lifecycle import job
from evenhand.jobs.optimize.examples import Examples
from evenhand.jobs.optimize.forecast import Forecast, forecast_optimization, showing_progress
from evenhand.jobs.optimize.job import OptimizationJob, prepare_job
from evenhand.jobs.optimize.optimizer import Optimizer
from evenhand.jobs.optimize.program import Program
from evenhand.jobs.optimize.result import Optimization
from evenhand.jobs.optimize.steps import P, R
from evenhand.judging.judges.base import JudgeLike, validate_threshold
from evenhand.judging.judges.shortcuts import make_metrics, make_scorer
from evenhand.judging.metrics.registry import MetricLike
from evenhand.llm.gateway import blocking, current_run
from evenhand.llm.gateway.estimate import Estimate

DEFAULT_HOLDOUT = 0.3


class Optimizable(Program[P, R]):
    """A function that `@optimize` has decorated. Call it as before, or search for better prompts with `optimize`.

    Attributes:
        prompts: The instruction and demos of each step, by the step's name.
        optimizer: The search to use.
        metric: What the search raises.
        judge: The judge that scores the runs, or None for the default.
        threshold: The pass mark, or None for the default.
    """

    optimizer: Optimizer
    metric: MetricLike | Sequence[MetricLike]
    judge: JudgeLike | None
    threshold: float | None

    @job
    async def aoptimize(
        self,
        training_data: Examples | None = None,
        *,
        holdout: float | Examples = DEFAULT_HOLDOUT,
        quiet: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Optimization[Self]:
        """Search for better prompts. This function is left as it is, and the result's `program` has them.

        Args:
            training_data: A list, a file or a frame of examples. By default they are the optimiser's own `examples`.
            holdout: The share of the examples that is kept for the final check, or examples of its own.
            quiet: Show neither the estimate of the cost nor a progress bar.
            from_: The tool in whose layout the source is, such as "otel".
            fields: For any field, the column or JMESPath that holds it.
            rows: Where the rows are in a JSON document.
            encoding: The file's encoding, if it cannot be told.
            skip_invalid: An optimiser refuses it, as every example must be usable.
            blanks: With "skip", a blank output is taken for an absent row.
            images: With "omit", a note takes the place of each image.
            image_folder: A folder in which an image's path may be, besides the file's own.
        """
        prepared = await self._prepare_job(training_data, holdout, reading)
        prepared.check()
        run = current_run()
        forecast = await forecast_optimization(prepared, run.estimate or Estimate())
        with nullcontext() if quiet or run.dry_run else showing_progress(self.name, forecast):
            return await prepared.run(forecast.reserve)

    @check_arguments
    async def aestimate(
        self,
        training_data: Examples | None = None,
        *,
        holdout: float | Examples = DEFAULT_HOLDOUT,
        **reading: Unpack[ReadOptions],
    ) -> Forecast:
        """Return what `optimize` would cost. Nothing is sent.

        Args:
            training_data: A list, a file or a frame of examples. By default they are the optimiser's own `examples`.
            holdout: The share of the examples that is kept for the final check, or examples of its own.
            from_: The tool in whose layout the source is, such as "otel".
            fields: For any field, the column or JMESPath that holds it.
            rows: Where the rows are in a JSON document.
            encoding: The file's encoding, if it cannot be told.
            skip_invalid: An optimiser refuses it, as every example must be usable.
            blanks: With "skip", a blank output is taken for an absent row.
            images: With "omit", a note takes the place of each image.
            image_folder: A folder in which an image's path may be, besides the file's own.
        """
        prepared = await self._prepare_job(training_data, holdout, reading)
        return await forecast_optimization(prepared, Estimate())

    def optimize(
        self,
        training_data: Examples | None = None,
        *,
        holdout: float | Examples = DEFAULT_HOLDOUT,
        quiet: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Optimization[Self]:
        return blocking(self.aoptimize)(training_data, holdout=holdout, quiet=quiet, **reading)

    def estimate(
        self,
        training_data: Examples | None = None,
        *,
        holdout: float | Examples = DEFAULT_HOLDOUT,
        **reading: Unpack[ReadOptions],
    ) -> Forecast:
        return blocking(self.aestimate)(training_data, holdout=holdout, **reading)

    # The two methods above are written out, because `blocking` would lose the type of `Self`.
    optimize.__doc__ = aoptimize.__doc__
    estimate.__doc__ = aestimate.__doc__

    @check_arguments
    def load(self, path: str | PathLike[str]) -> Self:
        """Return this function with the prompts of a saved result.

        Args:
            path: A file that `Optimization.save` wrote.
        """
        return Optimization.load(path, self).program

    async def _prepare_job(
        self, training_data: Examples | None, holdout: float | Examples, reading: ReadOptions
    ) -> OptimizationJob[Self]:
        scorers = [make_scorer(metric, self.judge, self.threshold) for metric in make_metrics(self.metric)]
        if not scorers:
            raise InputError("There is nothing to optimise for. Give a metric or a rubric.")
        return await prepare_job(self, self.optimizer, scorers, training_data, holdout, reading)


@check_arguments
def optimize(
    optimizer: Optimizer,
    metric: MetricLike | Sequence[MetricLike],
    *,
    threshold: float | None = None,
    steps: Sequence[Any] | None = None,
    model: JudgeLike | None = None,
    judge: JudgeLike | None = None,
    max_tokens: int | None = None,
) -> Callable[[Callable[P, R]], Optimizable[P, R]]:
    """Make a function one model call, whose body only builds the message, and let it search for better prompts.

    Args:
        optimizer: The search to use, such as `GEPAOptimizer()`.
        metric: What the search raises. Of a list, it raises the mean.
        threshold: The pass mark. Runs below it are failures to learn from, and only runs that reach it become demos.
        steps: The `@step` functions to tune. The body is then ordinary code that calls them.
        model: The model that runs the program. By default it is the setting `judge_model`.
        judge: The judge that scores it. By default it is the setting `judge_model`.
        max_tokens: Cut the reply there, and return it as it stands.
    """
    validate_threshold(threshold)

    def decorate(function: Callable[P, R]) -> Optimizable[P, R]:
        program = Optimizable(function, steps, model, max_tokens)
        program.optimizer = optimizer
        program.metric = metric
        program.judge = judge
        program.threshold = threshold
        return program

    return decorate
