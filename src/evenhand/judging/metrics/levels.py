"""A scale as a decision model is asked about it: a few ordered levels, of which the median is the score."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evenhand.core.calls import TypedQuestion
from evenhand.judging.metrics.typed import NO_REASON, median_score
from evenhand.judging.results.scores import Score

MAX_LEVELS = 10  # The most that OpenAI and System One take.
# Where the levels of a longer scale stand. Every usual pass mark is among them.
_SHARES_OF_SCALE = (0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
_LEVEL_LINE = re.compile(r"^(\d+): (.+)\n?", re.MULTILINE)


@dataclass(frozen=True)
class Levels:
    """Instructions, and the points of a scale that they are answered with."""

    instructions: str
    meanings: Mapping[float, str]
    """What each point means, from the lowest up. It is empty for a point that the instructions explain."""

    @classmethod
    def on_scale(cls, instructions: str, scale: tuple[float, float], described: Mapping[float, str]) -> "Levels":
        """Return every point of a short scale or a spread of a long one's, and any that are `described`."""
        low, high = scale
        points: set[float]
        if isinstance(low, int) and isinstance(high, int) and 1 < high - low < MAX_LEVELS:
            points = set(range(low, high + 1))
        else:
            points = {low, high, *(round(low + share * (high - low), 9) for share in _SHARES_OF_SCALE[1:-1])}
        return cls(instructions, {point: described.get(point, "") for point in sorted(points | described.keys())})

    @classmethod
    def in_prompt(cls, prompt: str, scale: tuple[float, float]) -> "Levels":
        """Return the levels that a prompt lists as "10: Its meaning", if they run from end to end of the scale."""
        lines = _LEVEL_LINE.findall(prompt)
        described = {float(point): meaning for point, meaning in lines}
        if len(described) == len(lines) > 2 and (min(described), max(described)) == tuple(scale):
            return cls(_LEVEL_LINE.sub("", prompt).strip(), dict(sorted(described.items())))
        return cls.on_scale(prompt, scale, {})

    def question(self, *notes: str) -> TypedQuestion:
        """Return the question, with some further paragraphs after the instructions. Too many levels make a choice."""
        options = [
            " ".join(f"{point:.12g}: {meaning}".split()) if meaning else f"Score {point:.12g}"
            for point, meaning in self.meanings.items()
        ]
        instructions = "\n\n".join(filter(None, [self.instructions, *notes]))
        return TypedQuestion("levels" if len(options) <= MAX_LEVELS else "choice", instructions, tuple(options))

    def score(self, probabilities: Sequence[float]) -> Score:
        """Return the median level, rescaled to run from 0 to 1, from the probability of each."""
        low, high = min(self.meanings), max(self.meanings)
        by_point = dict(zip(self.meanings, probabilities, strict=True))
        distribution = tuple(((point - low) / (high - low), chance) for point, chance in by_point.items())
        likely = ", ".join(f"{chance:.2f} for {point:g}" for point, chance in by_point.items() if chance >= 0.05)
        return Score(
            median_score(distribution),
            f"On a scale to {high:g}, the model's probabilities are {likely or 'all low'}. {NO_REASON}",
            probabilities={f"{point:.12g}": chance for point, chance in by_point.items()},
            distribution=distribution,
        )
