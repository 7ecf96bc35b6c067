"""The base class of the optimisers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from evenhand.core.errors import InputError
from evenhand.jobs.optimize.examples import Examples
from evenhand.jobs.optimize.search import Search
from evenhand.jobs.optimize.steps import check_at_least
from evenhand.judging.judges.base import Judge, JudgeLike


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    """The most that a search can need, apart from scoring the starting prompt and the held-out examples."""

    trials: int
    proposals: int
    demos: int = 0
    """The most demos in one step's prompt."""


@dataclass(kw_only=True)
class Optimizer(ABC):
    """An algorithm that searches for better prompts. It holds only options: the state of a search is in `Search`.

    Args:
        proposer: The model that writes candidates. By default it is the one that runs the program.
        seed: Sets the split and the search.
    """

    proposer: JudgeLike | None = None
    seed: int = 0

    @property
    def demo_examples(self) -> Examples | None:
        """The examples that demos come from, or None if they come from the training data."""
        return None

    @property
    def call_limit(self) -> int | None:
        """The most calls that the whole job may make, or None if there is no limit."""
        return None

    def check(self) -> None:  # noqa: B027
        """Raise, before any call, if the search could not run."""

    @abstractmethod
    def workload(self, examples: int, steps: int) -> Workload:
        """Return the most work that a search can need.

        Args:
            examples: The number of training examples.
            steps: The number of steps in the program.
        """

    @abstractmethod
    async def explore(self, search: Search) -> None:
        """Try candidates. The winner is `search.best`, which only a score on all the examples can change.

        Args:
            search: The state of the search, in which the starting prompts have been scored.
        """

    def _check_options(self, **minimums: int) -> None:
        """Check the shared options' types, and that each named option is a whole number from its minimum up."""
        if not isinstance(self.seed, int):
            raise InputError(f"`seed` cannot be a {type(self.seed).__name__}.")
        if not isinstance(self.proposer, Judge | str | None):
            raise InputError(f"`proposer` cannot be a {type(self.proposer).__name__}.")
        for name, lowest in minimums.items():
            check_at_least(name, getattr(self, name), lowest)
