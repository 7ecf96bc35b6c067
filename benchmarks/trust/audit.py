"""The audit on recorded verdicts of real judges: recommendations, panels, cascades and corrected means.

Run: python -m benchmarks.trust.audit
"""

import tempfile

import numpy as np

import evenhand
from evenhand.evidence.intervals import mean_interval
from evenhand.evidence.ppi import ppi_mean
from harness.public_data import DATA, public_rows

CASES, VERDICTS = DATA / "llmbar/cases.jsonl", DATA / "llmbar/verdicts.jsonl"
WEAKER = ["ChatGPT", "ChatGPT-0301", "Falcon", "LLaMA2", "PaLM2"]
SLICES = {"all": {}, "Natural": {"subset": "Natural"}, "Natural without GPT-4": {"subset": "Natural", "judge": WEAKER}}


def llmbar(prompt, title, where):
    where = where | {"prompt": prompt}
    result = evenhand.audit_judges(CASES, verdicts=VERDICTS, where=where)
    name, best = next(iter(result.judges.items()))
    print(f"\nllmbar, {prompt}, {title}: best alone {name} {best.accuracy.estimate:.1%}", end="; ")
    print(f"{len(result.judges)} judges are worth {result.agreement.effective_votes.estimate:.1f} votes")
    for each in result.candidates:
        calls = "" if each.strong_rate is None else f", asking {each.judges[-1]} about {each.strong_rate:.0%}"
        print(f"  {each.method:10} {each.accuracy:.1%} held out{calls}")
    print(f"  recommended: {result.recommended.method}, {result.recommended.accuracy:.1%} nested")


def hanna(labels=100, draws=2000):
    rows = public_rows("hanna/scores.jsonl")
    people = np.array([(np.mean(row["human"]["coherence"]) - 1) / 4 for row in rows])
    print(f"\nhanna coherence, {labels} labels, {draws} draws: the people's mean is {people.mean():.3f}")
    for judge in rows[0]["llm"]:
        scores = np.array([(row["llm"][judge]["coherence"] - 1) / 4 for row in rows])
        scored = (scores >= 0) & (scores <= 1)
        raw = mean_interval(scores[scored])
        scores[~scored] = raw.estimate  # As `score --labels` treats unscored rows.
        rng, trials = np.random.default_rng(0), []
        for _ in range(draws):
            drawn, rest = np.split(rng.permutation(len(rows)), [labels])
            found, alone = (ppi_mean(people[drawn], each[drawn], each[rest]) for each in (scores, 0 * scores))
            trials.append((found.low <= people.mean() <= found.high, found.high - found.low, alone.high - alone.low))
        covered, width, width_alone = np.mean(trials, axis=0)
        print(
            f"  {judge:11} covers {covered:.1%}, {1 - width / width_alone:.0%} narrower than labels alone; "
            f"raw interval {raw.low:.3f} to {raw.high:.3f}"
        )


if __name__ == "__main__":
    public_rows("llmbar/published.jsonl")
    with tempfile.TemporaryDirectory() as folder, evenhand.run(records_dir=folder, cache_enabled=False):
        # The rules were designed on the Vanilla prompt's verdicts. So only the other three are reported.
        for prompt in ("Vanilla_NoRules", "CoT", "Metrics_Reference"):
            for title, where in SLICES.items():
                llmbar(prompt, title, where)
    hanna()
