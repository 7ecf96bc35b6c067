"""Works out the range of ranks that each model could have, from the intervals that the ranking shows."""

from collections.abc import Iterable, Mapping

import numpy as np

from evenhand.jobs.rank.result import RankRange


class Places:
    """Which models are surely ahead of which. To begin with, one is ahead if its interval lies wholly above."""

    def __init__(self, lows: Mapping[str, float], highs: Mapping[str, float]) -> None:
        self._number_of = {model: number for number, model in enumerate(lows)}
        self._is_ahead = np.greater.outer(list(lows.values()), [highs[model] for model in lows])

    def rivals_of(self, leader: str) -> list[str]:
        """Return the other models that the leader is not surely ahead of."""
        is_ahead = self._is_ahead[self._number_of[leader]]
        return [model for model, number in self._number_of.items() if model != leader and not is_ahead[number]]

    def put_ahead(self, leader: str, rivals: Iterable[str]) -> None:
        """Record that a test has shown the leader to be ahead of these rivals, whatever their intervals."""
        for rival in rivals:
            self._is_ahead[self._number_of[leader], self._number_of[rival]] = True
            self._is_ahead[self._number_of[rival], self._number_of[leader]] = False

    def leave_open(self, leader: str, rival: str) -> None:
        """Record that a test could not show the leader to be ahead of this rival, whatever their intervals."""
        self._is_ahead[self._number_of[leader], self._number_of[rival]] = False

    def ranges(self) -> dict[str, RankRange]:
        """Return each model's best and worst rank."""
        behind, ahead_of = self._is_ahead.sum(axis=0).tolist(), self._is_ahead.sum(axis=1).tolist()
        return {
            model: RankRange(best=1 + behind[number], worst=len(behind) - ahead_of[number])
            for model, number in self._number_of.items()
        }
