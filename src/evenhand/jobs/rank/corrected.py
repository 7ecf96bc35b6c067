"""Win rates as people's labels on a random sample of the pairs correct them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenhand.evidence.bradley_terry import Votes, field_rates, groups, own_rates, possible
from evenhand.evidence.intervals import Floats
from evenhand.evidence.label_correction import chosen_by, corrected_mean, corrected_values
from evenhand.jobs.rank.result import Corrected


@dataclass(frozen=True, slots=True)
class Labels:
    rates: dict[str, Corrected]
    """For each model that has a label. There are none if the sample is plainly not random."""
    shares: Floats
    """An estimate of people's verdict on each pair, good only in sums."""
    chosen_by: str | None

    @classmethod
    def of(cls, models: Sequence[str], asked: Votes, labels: Floats) -> "Labels":
        traits = {
            "the prompt": asked.prompt.tolist(),
            "the models": (asked.first * asked.models + asked.second).tolist(),
        }
        shares = corrected_values(labels, asked.share)
        if bias := chosen_by(labels, asked.share, traits):
            return cls({}, shares, bias)
        wins = possible(replace(asked, share=shares).table())
        schedule = np.zeros(len(models)) if groups(wins).any() else field_rates(wins) - own_rates(wins)
        both, rates = np.column_stack([labels, asked.share]), {}
        for place, model in enumerate(models):
            if found := corrected_mean(
                *np.concatenate([both[asked.first == place], 1 - both[asked.second == place]]).T
            ):
                mean, count = found
                rate, low, high = (schedule[place] + np.array([mean.estimate, mean.low, mean.high])).clip(0, 1).tolist()
                rates[model] = Corrected(win_rate=rate, low=low, high=high, labels=count)
        return cls(rates, shares, None)

    def overlap(self, leader: str, rival: str) -> bool:
        return rival not in self.rates or self.rates[rival]["high"] >= self.rates[leader]["low"]
