"""Fits strengths as if all answers were equally long, for the models whose lengths allow that.

Throughout, `lengths` has a row for each vote, with the lengths of its two answers.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from evenhand.evidence.bradley_terry import Votes, groups, largest_group
from evenhand.evidence.covariate import Adjusted, fit_with
from evenhand.evidence.grouped import Mask
from evenhand.evidence.intervals import Floats

_MOST_DOUBLINGS = 3
_STUB_FRACTION = 1 / 8


@dataclass(frozen=True, slots=True, kw_only=True)
class LengthFit:
    """The strengths at equal length, and which models they are for.

    Attributes:
        adjusted: The fit of the rated models. It is None if there are too few, or length cannot be told from model.
        is_rated: For each model, whether it is in the fit.
        is_out_of_range: For each model, whether most of its lengths lie outside its rivals' range.
    """

    adjusted: Adjusted | None
    is_rated: Mask
    is_out_of_range: Mask


def fit_at_equal_length(votes: Votes, lengths: Floats) -> LengthFit:
    """Fit scored votes, without the models that no vote shows at their rivals' lengths."""
    is_out_of_range = _models_out_of_range(votes, lengths)
    is_rated = largest_group(votes.where(votes.between(~is_out_of_range)).table())
    adjusted = None
    if is_rated.sum() > 1:
        adjusted = _fit_with_length(votes.among(is_rated), lengths[votes.between(is_rated)])
    return LengthFit(adjusted=adjusted, is_rated=is_rated, is_out_of_range=is_out_of_range)


def _models_out_of_range(votes: Votes, lengths: Floats) -> Mask:
    """Return, for each model, whether most of its lengths lie outside its rivals' range.

    Its rating at their length would be an extrapolation, which it could raise by cutting short the answers that lose.
    The rivals' stubs are no part of their range, or one blank answer would stretch it down to nothing.
    """
    sides, is_full = _sides(votes), ~_stubs(votes, lengths)
    answers = np.stack([np.column_stack([votes.prompt, votes.prompt]), lengths], axis=-1)
    is_out = np.zeros(votes.models, dtype=bool)
    for model in range(votes.models):
        # An answer that is in many votes counts once.
        own = np.unique(answers[sides == model], axis=0)[:, 1]
        rivals = lengths[(sides != model) & is_full]
        is_out[model] = np.mean((own < rivals.min(initial=np.inf)) | (own > rivals.max(initial=0))) > 0.5
    return is_out


def _stubs(votes: Votes, lengths: Floats) -> Mask:
    """Return whether each answer is a stub, such as a refusal: far shorter than both its rival and a long answer.

    A model that nearly always gives stubs has no long answers of its own, so the wordier models' stand in.
    """
    sides = _sides(votes)
    own_long = np.array([np.quantile(lengths[sides == model], 0.9) for model in range(votes.models)])
    usual_long = np.quantile(own_long, 0.75)
    full_length = np.where(own_long <= _STUB_FRACTION * usual_long, usual_long, own_long)
    is_stub: Mask = lengths <= _STUB_FRACTION * np.minimum(lengths[:, ::-1], full_length[sides])
    return is_stub


def _sides(votes: Votes) -> NDArray[np.intp]:
    """Return the model behind each of the lengths."""
    return np.column_stack([votes.first, votes.second])


def _fit_with_length(votes: Votes, lengths: Floats) -> Adjusted | None:
    """Fit the strengths together with a bounded term for how many times longer the first answer is.

    A stub is not a brief form of an answer, so it says nothing about the effect of length. A stub that loses is taken
    to have had a usual edge in length, or else refusing would cost a model less than a bad answer in full.
    """
    is_stub = _stubs(votes, lengths)
    has_stub = is_stub[:, 0] | is_stub[:, 1]

    log_first, log_second = np.log2(lengths.clip(1)).T
    doublings = np.where(has_stub, 0, (log_first - log_second).clip(-_MOST_DOUBLINGS, _MOST_DOUBLINGS))

    shows_effect = ~has_stub
    if groups(votes.where(shows_effect).table()).any():  # Only stubs link some models, so every vote is needed.
        shows_effect[:] = True
    length_fit = fit_with(votes.where(shows_effect), doublings[shows_effect])
    if length_fit is None or not has_stub.any():
        return length_fit

    first_stub_lost = is_stub[:, 0] & (votes.share == 0)
    second_stub_lost = is_stub[:, 1] & (votes.share == 1)
    usual_edge = np.abs(length_fit.effect * doublings[shows_effect]).mean()
    full_fit = fit_with(votes, doublings, (first_stub_lost.astype(float) - second_stub_lost) * usual_edge)
    if full_fit is None:
        return None
    return replace(length_fit, strengths=full_fit.strengths, margins=full_fit.margins)
