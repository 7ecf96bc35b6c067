"""Bradley-Terry with one more term, for something that sways a judge apart from the model."""

from dataclasses import dataclass

import numpy as np

from evenhand.evidence.bradley_terry import Votes, games, padding
from evenhand.evidence.intervals import Floats, t_quantile
from evenhand.evidence.newton import damping, logistic, variance

_RIDGE = 0.1
"""A weak prior on the term. It keeps the fit finite when the covariate explains every vote."""


@dataclass(frozen=True, slots=True)
class Adjusted:
    strengths: Floats
    margins: Floats
    """Half the width of each strength's 95% interval."""
    effect: float
    effect_margin: float


def fit_with(votes: Votes, advantage: Floats, offset: Floats | float = 0.0) -> Adjusted | None:
    """Fit log-odds = first - second + effect * advantage + offset, or None if the advantage only names the model.

    Margins are from the sandwich estimator, clustered by prompt, and never less than the model's own.
    """
    models, first, second = votes.models, votes.first, votes.second
    # The ties that keep strengths finite are spread over the real votes, so they say nothing of the term.
    repeats = votes.repeats()
    wins = votes.table() / repeats
    ties = 2 * padding(wins)[first, second] / games(wins)[first, second]
    share, weight = (votes.share + ties / 2) / (1 + ties), (1 + ties) / repeats

    def predict(terms: Floats) -> Floats:
        log_odds: Floats = terms[first] - terms[second] + terms[-1] * advantage
        return log_odds

    def total(values: Floats) -> Floats:
        """The design matrix, transposed, times `values`."""
        by_model = np.bincount(first, values, models) - np.bincount(second, values, models)
        return np.append(by_model, values @ advantage)

    def information_at(spread: Floats) -> Floats:
        links = np.bincount(first * models + second, spread, models**2).reshape(models, models)
        links = links + links.T
        information = np.pad(np.diag(links.sum(axis=1)) - links + 1 / models, (0, 1))
        information[-1] = information[:, -1] = total(spread * advantage)
        information[-1, -1] += _RIDGE
        return information

    # The design must tell more about the term than the prior does.
    if np.linalg.inv(information_at(weight / 4))[-1, -1] > 0.5 / _RIDGE:
        return None
    terms = np.zeros(models + 1)
    for _ in range(200):
        chance = logistic(predict(terms) + offset)
        residual, information = weight * (share - chance), information_at(variance(weight, chance))
        gradient = total(residual)
        gradient[-1] -= _RIDGE * terms[-1]
        step = np.linalg.solve(information, gradient).astype(float)
        reach = np.abs(predict(step)).max()
        terms += step * damping(reach)
        if reach < 1e-8:
            break

    inverse = np.linalg.inv(information)
    inverse[:-1, :-1] -= 1 / models  # What held the mean still is no uncertainty.
    scores = _prompt_scores(votes, residual, advantage)
    freedom = max(len(scores) - 1, 2)
    clustered = ((scores @ inverse) ** 2).sum(axis=0) * len(scores) / freedom
    margins = t_quantile(0.975, freedom) * np.sqrt(np.maximum(clustered, np.diag(inverse)))
    return Adjusted(terms[:-1], margins[:-1], float(terms[-1]), float(margins[-1]))


def _prompt_scores(votes: Votes, residual: Floats, advantage: Floats) -> Floats:
    bundle = np.unique(votes.prompt, return_inverse=True)[1] % 10_000
    scores = np.zeros((bundle.max() + 1, votes.models + 1))
    np.add.at(scores, (bundle, votes.first), residual)
    np.add.at(scores, (bundle, votes.second), -residual)
    scores[:, -1] = np.bincount(bundle, residual * advantage)
    return scores
