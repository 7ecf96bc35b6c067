"""Several models' answers to a set of prompts, and the pairs that they make."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, compress
from unicodedata import normalize

import numpy as np

from evenhand.core.errors import InputError
from evenhand.core.text import shorten
from evenhand.stats.bradley_terry import groups
from evenhand.stats.intervals import Floats

MAX_MODELS = 500


@dataclass(frozen=True, slots=True)
class Matchup:
    prompt: str
    model_a: str
    model_b: str
    output_a: str
    output_b: str

    def swapped(self) -> "Matchup":
        return Matchup(self.prompt, self.model_b, self.model_a, self.output_b, self.output_a)


@dataclass(frozen=True, slots=True)
class Contest:
    models: tuple[str, ...]
    answers: Mapping[str, Mapping[str, str]]
    """Each prompt's outputs, by model."""
    notes: tuple[str, ...] = ()

    @property
    def pairs(self) -> int:
        return sum(len(outputs) * (len(outputs) - 1) // 2 for outputs in self.answers.values())

    def matchup(self, prompt: str, model_a: str, model_b: str) -> Matchup:
        return Matchup(prompt, model_a, model_b, self.answers[prompt][model_a], self.answers[prompt][model_b])

    def matchups(self) -> Iterator[Matchup]:
        for prompt, outputs in self.answers.items():
            for pair in combinations(sorted(outputs), 2):
                yield self.matchup(prompt, *pair)

    def meetings(self) -> Floats:
        answered = np.array([[model in each for model in self.models] for each in self.answers.values()], dtype=float)
        meetings: Floats = answered.T @ answered
        return meetings


def listed(names: Iterable[str], most: int = 6) -> str:
    names = [shorten(name, 60) for name in names]
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def check_field(models: Sequence[str], where: object) -> None:
    if len(models) < 2:
        found = f"only {listed(models)}" if models else "none"
        raise InputError(f"{where}: a ranking needs at least two models, but there is {found}.")
    if len(models) > MAX_MODELS:
        raise InputError(f"{where}: {len(models):,} models are more than the limit of {MAX_MODELS}.")


def check_spelling(models: Iterable[str], where: object) -> None:
    seen: dict[str, str] = {}
    for model in models:
        plain = " ".join(normalize("NFKC", model).casefold().split()).rstrip(".,;")
        if (twin := seen.setdefault(plain, model)) != model:
            raise InputError(
                f"{where}: the models {twin!a} and {model!a} differ only in letter case or in how they were typed. "
                "Spell them alike if they are one model, or rename one."
            )


def never_compared(models: Sequence[str], meetings: Floats) -> str | None:
    """Say which groups of models have nothing to link them, if any."""
    labels = groups(meetings)
    if not labels.any():
        return None
    apart = (listed(compress(models, labels == label), 4) for label in set(labels))
    return "these groups of models are not connected, as they were never compared, even through others: " + listed(
        sorted(f"({group})" for group in apart)
    )
