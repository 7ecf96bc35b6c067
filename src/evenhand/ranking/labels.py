"""People's labels: a blind sample for them to fill in, and the win rates that their answers correct."""

import random
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256

from evenhand.core.errors import InputError
from evenhand.core.pairs import Winner
from evenhand.core.text import counted, shorten
from evenhand.datasets import Row, read_winner
from evenhand.ranking.answers import Source, open_table, read_answers
from evenhand.ranking.contest import Contest, Matchup
from evenhand.ranking.judged import JudgedPair
from evenhand.ranking.result import Corrected
from evenhand.stats.ppi import ppi_mean


def sample_pairs(path: Source, n: int, seed: int = 0, models: Sequence[str] = ()) -> list[dict[str, str]]:
    """Up to `n` random pairs, with sides shuffled, no model names and an empty `label` for a, b or tie."""
    if n < 1:
        raise InputError(f"A sample needs at least one pair, not {n}.")
    contest, rng = read_answers(path, models), random.Random(seed)
    drawn = set(rng.sample(range(contest.pairs), min(n, contest.pairs)))
    sample = [
        each.swapped() if rng.random() < 0.5 else each
        for place, each in enumerate(contest.matchups())
        if place in drawn
    ]
    rng.shuffle(sample)  # So that a table filled in part way is still a random sample.
    return [
        {
            "id": _blind_id(each),
            "instruction": each.prompt,
            "output_a": each.output_a,
            "output_b": each.output_b,
            "label": "",
        }
        for each in sample
    ]


def _blind_id(shown: Matchup) -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number. It changes if an answer does."""
    texts = (shown.prompt, shown.model_a, shown.model_b, shown.output_a, shown.output_b)
    words = "\0".join(" ".join(text.split()) for text in texts)
    return "p" + sha256(words.encode(errors="replace")).hexdigest()[:16]


def read_labels(source: Source, contest: Contest) -> dict[Matchup, float]:
    """Model a's share of each labelled matchup."""
    table = open_table(source, ["id", "label"])
    filled: dict[str, list[tuple[Row, Winner]]] = {}
    for row in table:
        if winner := read_winner(row, "label"):
            filled.setdefault((row.text("id") or "").lower(), []).append((row, winner))
    if not filled:
        raise InputError(f"{table.path} has no labels yet. Write a, b or tie in its label column.")
    labels: dict[Matchup, float] = {}
    for matchup in contest.matchups():
        for shown in (matchup, matchup.swapped()):
            for row, winner in filled.pop(_blind_id(shown), []):
                share = winner.share if shown is matchup else 1 - winner.share
                if labels.setdefault(matchup, share) != share:
                    raise row.error("its label conflicts with another row's label for the same pair. Keep one.")
    for name, [(row, _), *_] in filled.items():
        raise row.error(
            f"the id {shorten(name, 40)!r} matches no pair of these answers ({counted(len(filled), 'id')} in "
            "all). Label a table that `evenhand sample` drew from the same answers and models."
        )
    return labels


def corrected_win_rates(pairs: Iterable[JudgedPair], labels: Mapping[Matchup, float]) -> dict[str, Corrected]:
    """For each model that has a label on a scored pair."""
    shares: dict[str, tuple[list[float], list[float], list[float]]] = {}
    for pair in pairs:
        if (share := pair.share) is None:
            continue
        label = labels.get(pair.matchup)
        for model, side in ((pair.matchup.model_a, 0), (pair.matchup.model_b, 1)):
            truth, labelled, unlabelled = shares.setdefault(model, ([], [], []))
            (unlabelled if label is None else labelled).append(abs(side - share))
            if label is not None:
                truth.append(abs(side - label))
    corrected = {}
    for model, (truth, labelled, unlabelled) in shares.items():
        if truth:
            mean = ppi_mean(truth, labelled, unlabelled)
            corrected[model] = Corrected(win_rate=mean.estimate, low=mean.low, high=mean.high, labels=len(truth))
    return corrected
