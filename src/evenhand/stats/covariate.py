"""Bradley-Terry with one more term, for something that sways a judge apart from the model."""

from dataclasses import dataclass

import numpy as np

from evenhand.stats.bradley_terry import Votes, damping, padding
from evenhand.stats.intervals import Floats, t_quantile

_RIDGE = 0.1
"""A weak prior on the term. It keeps the fit finite when the covariate explains every vote."""


@dataclass(frozen=True, slots=True)
class Adjusted:
    strengths: Floats
    margins: Floats
    """Half the width of each strength's 95% interval."""
    effect: float
    effect_margin: float
    separable: bool
    """False when the votes cannot tell the covariate's effect from the models' own."""


def fit_with(votes: Votes, advantage: Floats) -> Adjusted:
    """Fit log-odds = first - second + effect * advantage.

    Margins are from the sandwich estimator, clustered by prompt, and never less than the model's own.
    """
    models, pad = votes.models, padding(votes.table())
    left, right = np.nonzero(np.triu(pad))
    first, second = np.concatenate([votes.first, left]), np.concatenate([votes.second, right])
    share = np.concatenate([votes.share, np.full(len(left), 0.5)])
    weight = np.concatenate([np.ones(len(advantage)), 2 * pad[left, right]])
    advantage = np.concatenate([advantage, np.zeros(len(left))])

    def predict(terms: Floats) -> Floats:
        log_odds: Floats = terms[first] - terms[second] + terms[-1] * advantage
        return log_odds

    def total(values: Floats) -> Floats:
        """The design matrix, transposed, times `values`."""
        by_model = np.bincount(first, values, models) - np.bincount(second, values, models)
        return np.append(by_model, values @ advantage)

    terms = np.zeros(models + 1)
    for _ in range(200):
        chance = (1 + np.tanh(predict(terms) / 2)) / 2
        residual, variance = weight * (share - chance), weight * chance * (1 - chance)
        links = np.bincount(first * models + second, variance, models**2).reshape(models, models)
        links = links + links.T
        information = np.pad(np.diag(links.sum(axis=1)) - links + 1 / models, (0, 1))
        information[-1] = information[:, -1] = total(variance * advantage)
        information[-1, -1] += _RIDGE
        gradient = total(residual)
        gradient[-1] -= _RIDGE * terms[-1]
        step = np.linalg.solve(information, gradient)
        reach = np.abs(predict(step)).max()
        terms += step * damping(reach)
        if reach < 1e-8:
            break

    inverse = np.linalg.inv(information)
    inverse[:-1, :-1] -= 1 / models  # What held the mean still is no uncertainty.
    real = len(votes.share)
    scores = _prompt_scores(votes, residual[:real], advantage[:real])
    freedom = max(len(scores) - 1, 2)
    clustered = ((scores @ inverse) ** 2).sum(axis=0) * len(scores) / freedom
    margins = t_quantile(0.975, freedom) * np.sqrt(np.maximum(clustered, np.diag(inverse)))
    separable = bool(inverse[-1, -1] < 0.5 / _RIDGE)
    return Adjusted(terms[:-1], margins[:-1], float(terms[-1]), float(margins[-1]), separable)


def _prompt_scores(votes: Votes, residual: Floats, advantage: Floats) -> Floats:
    bundle = np.unique(votes.prompt, return_inverse=True)[1] % 10_000
    scores = np.zeros((bundle.max() + 1, votes.models + 1))
    np.add.at(scores, (bundle, votes.first), residual)
    np.add.at(scores, (bundle, votes.second), -residual)
    scores[:, -1] = np.bincount(bundle, residual * advantage)
    return scores
