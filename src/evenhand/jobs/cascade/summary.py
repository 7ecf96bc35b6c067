"""What a job's result says of its fitted cascade."""

from dataclasses import dataclass, field

from evenhand.core.outcomes import Cost
from evenhand.core.text import counted, dollars


@dataclass(frozen=True, slots=True, kw_only=True)
class CascadeSummary:
    """What a fitted cascade did in one job. The counts are of verdicts, one for each row and judged metric.

    Attributes:
        agreement: The share of the rows on which it matches the strong judge, with 95% confidence.
        sampled: How many the strong judge gave as the random sample.
        escalated: How many more it gave.
        unchecked: How many are the cheap judge's alone. They are all passes.
        missed_failures: The most of those that the strong judge would fail, with 95% confidence.
        saved: About how many dollars the strong judge alone would have cost more. None if a price is unknown, or if
            the run was cut short or most of the sample was cached.
        strong_only: For each metric that went to the strong judge with no fit, why it did.
    """

    agreement: float
    sampled: int = 0
    escalated: int = 0
    unchecked: int = 0
    missed_failures: int = 0
    saved: Cost = 0.0
    strong_only: dict[str, str] = field(default_factory=dict)

    @property
    def facts(self) -> list[tuple[str, str]]:
        facts = [("Strong judge only", f"{metric}, because {why}") for metric, why in self.strong_only.items()]
        if not self.sampled:
            return facts
        total = counted(self.sampled + self.escalated + self.unchecked, "verdict")
        text = f"Of {total}, {self.sampled:,} were sampled and {self.escalated:,} escalated."
        if self.saved:
            amount = dollars(abs(self.saved))
            amount = f"about {amount}" if amount.startswith("$") else amount
            text += f" That cost {amount} {'less' if self.saved > 0 else 'more'} than the strong judge alone."
        if self.unchecked:
            text += (
                f" With 95% confidence, {100 * self.agreement:g}% of the rows match the strong judge, and at most"
                f" {self.missed_failures:,} of the {self.unchecked:,} unchecked passes would fail."
                " Means and changes are corrected from the sample."
            )
        return [("Cascade", text), *facts]
