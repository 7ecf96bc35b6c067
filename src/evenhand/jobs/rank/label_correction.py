"""Corrects a judge's win rates with people's labels on a random sample of the pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenhand.evidence.bradley_terry import Votes, field_rates, groups, own_rates, possible
from evenhand.evidence.intervals import Floats
from evenhand.evidence.label_correction import DrawnLabels, chosen_by, corrected_values, mean_despite_skips
from evenhand.jobs.rank.result import CorrectedWinRate


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelCorrection:
    """What people's labels on some of the pairs say about all of them.

    Attributes:
        rates: The corrected win rate of each model that has a label. It is empty if the sample is plainly not random.
        shares: An estimate of people's verdict on each pair. Sums of these are sound, but a single one is not.
        chosen_by: What the labelled pairs were plainly picked by, such as "the prompt". It is None for a random sample.
        skipped: How many drawn pairs people passed over. Each interval holds whoever won those.
    """

    rates: dict[str, CorrectedWinRate]
    shares: Floats
    chosen_by: str | None = None
    skipped: int = 0

    @classmethod
    def of(cls, models: Sequence[str], votes: Votes, drawn: DrawnLabels) -> "LabelCorrection":
        """Work out the correction. A label is the first model's share of a vote."""
        labels = drawn.values
        traits = {
            "the prompt": votes.prompt.tolist(),
            "the models": (votes.first * votes.models + votes.second).tolist(),
        }
        shares = corrected_values(labels, votes.share)
        if trait := chosen_by(labels, votes.share, traits):
            return cls(rates={}, shares=shares, chosen_by=trait)

        offsets = _schedule_offsets(replace(votes, share=shares))
        rates = {}
        for number, model in enumerate(models):
            is_first, is_second = votes.first == number, votes.second == number
            by_people = np.concatenate([labels[is_first], 1 - labels[is_second]])
            by_judge = np.concatenate([votes.share[is_first], 1 - votes.share[is_second]])
            skipped = np.concatenate([drawn.skipped[is_first], drawn.skipped[is_second]])
            corrected = mean_despite_skips(DrawnLabels(by_people, skipped), by_judge)
            if corrected is None:
                continue
            mean = corrected.interval
            rate, low, high = (offsets[number] + np.array([mean.estimate, mean.low, mean.high])).clip(0, 1).tolist()
            rates[model] = CorrectedWinRate(win_rate=rate, low=low, high=high, labels=corrected.labels)
        return cls(rates=rates, shares=shares, skipped=int(drawn.skipped.sum()))

    def overlaps(self, leader: str, rival: str) -> bool:
        """Return whether the rival's interval reaches the leader's. A rival with no label always does."""
        return rival not in self.rates or self.rates[rival]["high"] >= self.rates[leader]["low"]


def _schedule_offsets(votes: Votes) -> Floats:
    """Return what turns each model's win rate against the rivals that it met into one against the whole field."""
    wins = possible(votes.table())
    if groups(wins).any():  # Models that nothing links have no common field.
        return np.zeros(votes.models)
    return field_rates(wins) - own_rates(wins)
