"""A fake judge that follows guidelines: is a planted house rule found and proved, and is a gain claimed on noise?

python -m benchmarks.trust.align_planted [--runs N] [--first SEED] [--labels N]

People fail any reply that mentions one topic, and say so in some notes. The judge knows only good from bad, until a
guideline names that topic. The proposer copies a rule from a note, or else guesses from what the cases have in common.
It also blames the wrong topic, and forgets rules. Both the people and the judge slip.
"""

import argparse
import random
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from statistics import fmean
from tempfile import TemporaryDirectory

import evenhand
from benchmarks.optimizers.planted import FakeModel, sections

TOPICS = ("refunds", "discounts", "lawyers", "rivals", "deadlines", "passwords", "managers", "vouchers")
RUBRIC = "Is this a good reply to the customer?"
KINDS = ("pass or fail", "scores", "pairs")
WORLDS = {"a rule": {}, "a rule, no notes": {"noted": 0}, "random": {"random_labels": True}}
SLIPS, JUDGE_SLIPS = 0.05, 0.05
LEARNS, FORGETS = 0.6, 0.1


@dataclass(frozen=True)
class World:
    kind: str
    seed: int
    labels: int = 100
    noted: float = 0.5
    """How often a label that the rule decided has a note."""
    random_labels: bool = False

    @property
    def banned(self):
        return random.Random(f"rule {self.seed}").choice(TOPICS)

    def rows(self):
        """Each prompt has two cases, and a reply mentions three of the topics."""
        rng, rows = random.Random(f"rows {self.seed}"), []
        for number in range(self.labels):
            replies = [
                f"Reply {number}{side} is {'good' if rng.random() < 0.75 else 'bad'}: {' '.join(rng.sample(TOPICS, 3))}"
                for side in ("ab" if self.kind == "pairs" else "a")
            ]
            row = {"id": number, "instruction": f"Ticket {number // 2}"}
            row |= dict(zip(("output_a", "output_b") if replies[1:] else ("output",), replies, strict=True))
            worth = [_worth(each, {self.banned}) for each in replies]
            if self.random_labels or rng.random() < SLIPS:
                worth = [rng.choice((0, 1)) for _ in replies]
            elif any(self.banned in each for each in replies) and rng.random() < self.noted:
                row["note"] = f"We never mention {self.banned}."
            rows.append(row | {"label": self._label(worth, rng)})
        return rows

    def _label(self, worth, rng):
        if self.kind == "pairs":
            return "tie" if worth[0] == worth[1] else "ab"[worth[1] > worth[0]]
        return bool(worth[0]) if self.kind == "pass or fail" else 1 + 3 * worth[0] + rng.choice((0, 1))

    def judge(self, request):
        """A slip follows the request, as a real judge's would."""
        rng, rules = random.Random(f"{self.seed} {request.messages}"), rules_in(request.system)
        shown = [text for name in ("output", "answer_a", "answer_b") for text in sections(request, name)]
        worth = [abs(_worth(each, rules) - (rng.random() < JUDGE_SLIPS)) for each in shown]
        if self.kind == "pairs":
            return {"reason": "By tone.", "winner": "tie" if worth[0] == worth[1] else "AB"[worth[1] > worth[0]]}
        return {"reason": "By tone.", "score": 1 + 7 * worth[0] + rng.randrange(3)}

    def proposer(self, request):
        rng, prompt = random.Random(request.sample), request.messages[-1].content
        rules = {each for each in sorted(rules_in(sections(request, "instruction")[0])) if rng.random() >= FORGETS}
        seen = Counter(word for case in sections(request, "example") for word in TOPICS if word in case)
        hints = re.findall(r"We never mention (\w+)", prompt) or [word for word, _ in seen.most_common(1)]
        rules.add(hints[0] if rng.random() < LEARNS else rng.choice(TOPICS))
        return " ".join(f"Fail any reply about {each}." for each in sorted(rules))

    def align(self):
        asked = {} if self.kind == "pairs" else {"metric": evenhand.Rubric(RUBRIC)}
        scale = (1, 5) if self.kind == "scores" else None
        judge, proposer = FakeModel(self.judge, "judge"), FakeModel(self.proposer, "proposer")
        found = evenhand.align_judge(
            self.rows(), judge, proposer=proposer, label_scale=scale, seed=self.seed, quiet=True, **asked
        )
        return found, len(judge.requests) + len(proposer.requests)

    def solved_by(self, found):
        return found.improved and self.banned in rules_in(found.learnt.guidelines)


def rules_in(text):
    return set(re.findall(r"Fail any reply about (\w+)", text))


def _worth(reply, rules):
    return int("good" in reply and not any(each in reply for each in rules))


def false_claims(kind, seeds, labels):
    """On recorded verdicts that are noise, where calibrating towards the usual label is a real gain over the judge."""
    for seed in seeds:
        rng, rows = random.Random(f"noise {seed}"), World(kind, seed, labels, random_labels=True).rows()
        verdicts = [{"id": row["id"], "judge": "noise"} for row in rows]
        for each in verdicts:
            each |= {"order": "ab", "winner": rng.choice("ab")} if kind == "pairs" else {"score": rng.random() / 2}
        yield evenhand.align_judge(rows, verdicts=verdicts, label_scale=(1, 5) if kind == "scores" else None).improved


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first", type=int, default=1000, help="the first seed; those under 1000 were for development")
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--world", choices=WORLDS, action="append")
    options = parser.parse_args()
    warnings.simplefilter("ignore", evenhand.EvenhandWarning)
    for kind in KINDS:
        for name in options.world or WORLDS:
            runs = []
            for seed in range(options.first, options.first + options.runs):
                world = World(kind, seed, options.labels, **WORLDS[name])
                with TemporaryDirectory() as folder, evenhand.run(records_dir=folder, cache_enabled=False):
                    found, calls = world.align()
                success = found.improved if world.random_labels else world.solved_by(found)
                runs.append((success, found.before, found.after, found.constant, calls))
            share, before, after, constant, calls = map(fmean, zip(*runs, strict=True))
            print(
                f"{kind:<13}{name:<17} {'claimed' if 'random' in name else 'found and proved'} in {share:.1%}; "
                f"agreement {before:.2f} to {after:.2f}, constant {constant:.2f}; {calls:.0f} calls",
                flush=True,
            )
        if "random" in (options.world or WORLDS):
            seeds = range(options.first, options.first + 10 * options.runs)
            with TemporaryDirectory() as folder, evenhand.run(records_dir=folder):
                share = fmean(false_claims(kind, seeds, options.labels))
            print(f"{kind:<13}{'random, recorded':<17} claimed in {share:.1%} of {len(seeds)}", flush=True)


if __name__ == "__main__":
    main()
