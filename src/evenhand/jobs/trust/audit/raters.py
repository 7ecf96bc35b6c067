"""The raters of an audit: how far they agree with each other, and whether a judge is as good as one more of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from evenhand.core.advice import as_typed
from evenhand.core.figures import Interval, format_apart, format_figure, format_interval
from evenhand.core.text import counted, listed, shorten
from evenhand.evidence.ceiling import JudgeStanding, StandingDoubt, standings
from evenhand.evidence.grouped import Groups, Mask, grouped_mean
from evenhand.evidence.intervals import Floats
from evenhand.evidence.raters import RaterLabels, barely_agree, rater_kappas, raters_alpha, standing_out
from evenhand.evidence.tie_breaks import ThirdLabels, tie_breaks
from evenhand.evidence.weak_spots import BY_LABEL, ONE_RATER, CaseParts, WeakSpot
from evenhand.jobs.labels.spellings import Scale
from evenhand.jobs.trust.audit.measures import AuditFigures
from evenhand.report.sections import Block, Facts, Table

MOST_KAPPAS = 100
"""Kappas are given between this many raters, those with the most labels, as their number grows with its square."""
MOST_KAPPAS_SHOWN = 6
"""With more raters than this, a table of their kappas would not fit, and they are only in the JSON."""
MOST_WEAK_SPOTS_TOLD = 3
"""A conclusion gives the figures of this many parts on which a judge is worse, and only names the rest."""

_FINDINGS = {"as good": "as good", "uneven": "uneven", "worse": "worse", "unknown": "unclear"}
_DOUBTS: dict[StandingDoubt, str] = {
    "few cases": "Too few independent cases have several labels to prove it either way, so label more.",
    "constant guess": (
        "It is not proved to beat one answer for every case, so have several people label more cases, "
        "and some that deserve another answer."
    ),
    "one order": "It is not proved to beat always picking the same slot, so get its verdicts in both orders.",
    "poor agreement": (
        "The raters agree too little on its cases to set a bar, so make the question clearer, and label again."
    ),
    "unscored": "What it did not score could decide it, so get its verdicts on those cases.",
    "careless rater": (
        "It is not proved without whoever agrees least with the others, so check their labels, "
        "or have the others label more."
    ),
    "lowered bar": (
        "The raters who agree least lower the bar, and it is worse than the others, "
        "so check their labels, or leave them out."
    ),
    "busiest raters": (
        "It is worse than the raters who labelled most, and only the others' labels bring it level, "
        "so check those, or have the others label the same cases."
    ),
    "weak part": "It keeps up overall, but trails {where}, so have several people label more such cases.",
    "rare label": (
        "It keeps up overall, but is not proved to catch what the raters catch, "
        "so have several people label more cases that deserve the rarer answer."
    ),
    "tie-breaks": (
        "Disputes got a third label, which raises the bar, and it cannot be told from the first two, "
        "so give only the first two labels of each case."
    ),
}
"""Why a judge's standing is not known, and what would settle it."""
_CALLS_FOR_LABELS = ("few cases", "constant guess", "careless rater", "weak part", "rare label")
"""The doubts that more labels would settle. They are of no use to a judge that is already proved worse on a part."""
_TONES = {"as good": "good", "uneven": "plain", "worse": "bad", "unknown": "plain"}


@dataclass(frozen=True, slots=True, kw_only=True)
class OneRater:
    """One rater against the others.

    Attributes:
        shared: How many of the rater's cases someone else labelled too.
        agreement: How far the rater agrees with those others.
        judges: How far each judge agrees with the same others, on those of the cases that it scored.
        labels: How many cases the rater labelled.
        scored: How many of the shared cases each judge scored.
        where_scored: The rater's own agreement on just those. It is the figure to hold `judges` against.
    """

    shared: int
    agreement: float | None
    judges: dict[str, float | None]
    labels: int | None = None
    scored: dict[str, int] = field(default_factory=dict)
    where_scored: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class RaterFigures(AuditFigures):
    """How far several people agree, and how each judge compares with one more of them.

    Two labels agree by 1 less the distance between them, from 0 to 1. So a tie half agrees with a win.

    Attributes:
        names: The raters' names.
        shared: How many cases more than one of them labelled. The figures are about those.
        disputed: On how many of those they differ.
        alpha: Krippendorff's alpha between them: nominal for classes, and interval on a scale.
        kappas: Cohen's kappa between each two who share cases, with quadratic weights on a scale.
        ceiling: How far a rater agrees with the others, on average. No judge need do better.
        by_rater: Each rater against the others.
        judges: Each judge against the same others, the best first.
        thresholds: The pass mark that made passes and fails of each judge's scores, where another could give others.
        scale: The lowest and highest label, if they are points on a scale.
        outliers: The raters who stand out, as they agree with the others far less than those do with each other.
        min_coverage: The share of each part that a judge had to score.
        tie_breakers: The raters who were called in for the others' disputes. No figure here counts those labels.
        third_labels: If people took turns to break ties, whether those labels are "left out" or "inseparable".
        setup: The recommended setup as one more person, unless it gives just the verdicts of one of the judges.
    """

    names: list[str]
    shared: int
    disputed: int
    alpha: Interval | None
    kappas: dict[str, dict[str, float]]
    ceiling: Interval
    by_rater: dict[str, OneRater]
    judges: dict[str, JudgeStanding] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)
    scale: Scale | None = None
    outliers: list[str] = field(default_factory=list)
    min_coverage: float = 0.0
    tie_breakers: list[str] = field(default_factory=list)
    third_labels: ThirdLabels | None = None
    setup: JudgeStanding | None = None

    def notes_on_tie_breaks(self) -> Iterator[str]:
        """Yield a note for each way in which labels were given because others disagreed."""
        use = "count towards each case's label, but not in the figures on agreement."
        if self.tie_breakers:
            yield f"The labels of {listed(self.tie_breakers)} follow the others' disputes. So they {use}"
        if self.third_labels == "left out":
            yield f"The cases with three labels are just the disputed ones. So third labels {use}"

    @property
    def barely_agree(self) -> bool:
        """Whether the raters agree so little that their labels cannot show a judge to be good."""
        return barely_agree(self.alpha)

    @property
    def conclusion(self) -> str:
        """The finding: about the best judge or, if there is none or they barely agree, about the raters."""
        return " ".join([self._finding(), *self._about_outliers()])

    def _finding(self) -> str:
        if not self.judges:
            return self._about_raters()
        judge, standing = next(iter(self.judges.items()))
        if not self.barely_agree:
            return self._about_judge(judge, standing)
        if standing.finding == "worse":
            return f"{self._about_raters()} {self._about_judge(judge, standing)}"
        return self._about_raters()

    def _about_outliers(self) -> Iterator[str]:
        if not self.outliers:
            return
        names = listed(self.outliers)
        own = listed([self._cell(self.by_rater[name].agreement) for name in self.outliers])
        subject = f"The rater {names} stands" if len(self.outliers) == 1 else f"The raters {names} stand"
        yield f"{subject} out, " + (f"{own} points from the others." if self.scale else f"at {own} agreement.")
        for judge, standing in list(self.judges.items())[:1]:
            if part := standing.without_outliers:
                subject = f"{judge} is worse: it" if part.finding == "worse" else judge
                yield f"Without {names}, {self._figures(part.judge, part.people, subject)}."

    def _about_raters(self) -> str:
        raters, cases = counted(len(self.names), "rater"), counted(self.shared, "shared case")
        if self.alpha is None:
            return f"The {raters} gave one and the same label to {cases}, which shows nothing of how far they agree."
        alpha = f"alpha {self.alpha.estimate:.2f}, 95% interval {format_interval(self.alpha)}"
        if self.third_labels == "inseparable":
            alpha += ", too high, as it counts the labels that broke ties"
        if self.barely_agree:
            return f"The {raters} barely agree ({alpha}), so no judge can be shown to be good."
        if self.scale:
            return f"The {raters} are {self._distance(self.ceiling.estimate)} apart on average, on {cases} ({alpha})."
        return f"The {raters} agree with each other {self.ceiling.estimate:.1%} of the time, on {cases} ({alpha})."

    def _about_judge(self, judge: str, standing: JudgeStanding) -> str:
        cases = counted(standing.cases, "case")
        if judge in self.thresholds:
            cases += f" and with a threshold of {self.thresholds[judge]:g}"
        if len(self.judges) > 1:
            judge = f"{judge}, the best of {len(self.judges)} judges,"
        finding = {
            "as good": f"{judge} is as good as one more person",
            "uneven": f"{judge} matches one more person only overall",
            "worse": f"{judge} is worse than one more person",
            "unknown": f"It is not known whether {judge} is as good as one more person",
        }[standing.finding]
        if standing.finding == "unknown" and standing.matched_by_guess:
            finding = f"{judge} does no better than one answer for every case"
        elif standing.finding == "unknown" and standing.worse_on:
            finding = f"{judge} is worse than one more person {_where(standing.worse_on)}, though not proved so overall"
        sentences = [f"{finding}: on {cases}, {self._figures(standing.judge, standing.people)}."]
        if standing.finding == "as good" and self.alpha and len(set(self.names).difference(self.tie_breakers)) == 2:
            alpha = f"alpha {self.alpha.estimate:.2f}"
            sentences.append(f"That bar is set by two raters ({alpha}), too few to tell whether one is careless.")
        if standing.doubt:
            sentences.append(_about_doubt(standing.doubt, standing))
        parts = list(standing.worse_on)
        sentences += [self._about_weak_spot(part, standing.worse_on[part]) for part in parts[:MOST_WEAK_SPOTS_TOLD]]
        if rest := parts[MOST_WEAK_SPOTS_TOLD:]:
            sentences.append(f"It is also worse {listed([f'where {part}' for part in rest])}.")
        for part, spot in list(standing.suspect_on.items())[:MOST_WEAK_SPOTS_TOLD]:
            sentences.append(self._about_weak_spot(part, spot, "Though it is not proved, it may be"))
        if standing.coverage < 1:
            sentences.append(f"It left {_small_share(1 - standing.coverage)} of its labelled cases unscored.")
        if standing.thin_on:
            shares = [
                f"{format_apart(share, self.min_coverage, '.1%')} where {part}"
                for part, share in standing.thin_on.items()
            ]
            sentences.append(
                f"It scored too little of some parts: {listed(shares, MOST_WEAK_SPOTS_TOLD, longest=200)}."
            )
        return " ".join(sentences)

    def caution(self, judges: Sequence[str]) -> str:
        """Return a sentence to follow a recommendation for each judge that may be worse, or is untried, on a part."""
        sentences, worse = [], []
        for judge, standing in self._standings_of(judges).items():
            # To name parts would suggest that it can be relied on elsewhere.
            if _is_worse_overall(standing):
                worse += [] if self.tells_of(judge) else [judge]
            elif _misses_several_labels(standing):
                sentences.append(f" But {judge} falls short on several labels, so do not rely on it.")
            elif parts := _weak_parts(standing):
                sentences.append(f" But do not rely on {judge} {_where(parts)}.")
        if worse:
            sentences.insert(0, f" But {listed(worse)} {'are' if worse[1:] else 'is'} worse than one more person.")
        return "".join(sentences)

    def any_falls_short(self, judges: Sequence[str]) -> bool:
        """Return whether any of these judges is proved worse, overall or on a part, or doubtful on several labels."""
        found = self._standings_of(judges).values()
        return any(_is_worse_overall(each) or each.worse_on or _misses_several_labels(each) for each in found)

    def is_as_good(self, judges: Sequence[str]) -> bool:
        """Return whether a setup of these judges is proved as good as one more person, and none of them falls short."""
        tested = next(iter(self._standings_of(judges).values()), None)
        return tested is not None and tested.finding == "as good" and not self.any_falls_short(judges)

    def _standings_of(self, judges: Sequence[str]) -> dict[str, JudgeStanding]:
        found = {judge: self.judges[judge] for judge in judges if judge in self.judges}
        return found if self.setup is None else {"that setup": self.setup} | found

    def tells_of(self, judge: str) -> bool:
        """Return whether the conclusion gives this judge's standing, and with it what the judge left unscored."""
        return judge == next(iter(self.judges), None) and (
            not self.barely_agree or self.judges[judge].finding == "worse"
        )

    def _about_weak_spot(self, part: str, spot: WeakSpot, opening: str = "It is") -> str:
        if self.scale and not spot.at_pass_mark:
            figures = f"it is {self._distance(spot.judge)} away, and another rater {self._cell(spot.people)}"
        else:
            figures = f"it agrees {spot.judge:.1%} of the time, and another rater {spot.people:.1%}"
        basis = " on the shared cases" if part.endswith(ONE_RATER) else ""
        return f"{opening} worse where {part}: {figures}{basis}."

    def _figures(self, judge: float, people: float, subject: str = "it") -> str:
        if self.scale:
            return (
                f"{subject} is {self._distance(judge)} from a rater on average, and a rater is "
                f"{self._distance(people)} from another"
            )
        return f"{subject} agrees with a rater {judge:.1%} of the time, and a rater with another {people:.1%}"

    @property
    def _width(self) -> float:
        return self.scale[1] - self.scale[0] if self.scale else 1

    def _distance(self, agreement: float) -> str:
        return f"{self._cell(agreement)} points"

    def _cell(self, agreement: float | None) -> str:
        """Return an agreement as a share or, on a scale, as the distance in its points."""
        if agreement is None or not self.scale:
            return format_figure(agreement, ".1%")
        return f"{(1 - agreement) * self._width:.2f}"

    def _gap(self, lead: Interval) -> str:
        """Return a judge's agreement less the people's or, on a scale, its distance less theirs."""
        if not self.scale:
            return f"{lead.estimate:+.1%} ({100 * lead.low:+.1f}, {100 * lead.high:+.1f})"
        estimate, low, high = (-self._width * end for end in (lead.estimate, lead.high, lead.low))
        return f"{estimate:+.2f} ({low:+.2f}, {high:+.2f})"

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each rater."""
        raters = self.by_rater.items()
        return [
            {"rater": name, "labels": each.labels, "shared": each.shared, "agreement": each.agreement}
            for name, each in raters
        ]

    def blocks(self) -> Iterator[Block]:
        """Yield the blocks that describe the raters, and the judges beside them."""
        shared = f"They share {counted(self.shared, 'case')}, and differ on {self.disputed:,}."
        facts = [("Raters", f"{listed(self.names)}. {shared}")]
        if self.alpha:
            facts.append(("Alpha", f"{self.alpha.estimate:.2f} (95% interval {format_interval(self.alpha)})."))
        settle = "Go through their disputes with `evenhand label --settle`"
        if self.barely_agree:
            facts.append(("Next", f"{settle}, make the question clearer, and label again."))
        elif self.disputed and not self.judges:
            facts.append(("Next", f"{settle}, or measure a judge with {as_typed('--judge', 'judges=')}."))
        for judge, standing in self.judges.items():
            if standing.doubt and not self.tells_of(judge) and not self.barely_agree:
                facts.append(("Unclear", f"{judge}: {_about_doubt(standing.doubt, standing)}"))
        yield Facts(facts)
        yield self._raters_table()
        if len(self.names) <= MOST_KAPPAS_SHOWN:
            yield self._kappas_table()
        yield self._judges_table()

    def _raters_table(self) -> Table:
        """Return a row for each rater, with those who agree least first."""
        best = list(self.judges)[:1]
        raters = self.by_rater
        caption = "Each rater's distance from the others" if self.scale else "Each rater's agreement with the others"
        for judge in best:
            if any(each.scored.get(judge, each.shared) < each.shared for each in raters.values()):
                caption += f", on the shared cases that {judge} scored"
                raters = {
                    name: replace(each, shared=each.scored[judge], agreement=each.where_scored[judge])
                    for name, each in raters.items()
                }
        rows = [
            [
                shorten(name, 40),
                format_figure(rater.labels, ","),
                f"{rater.shared:,}",
                self._cell(rater.agreement),
                *(self._cell(rater.judges.get(judge)) for judge in best),
            ]
            for name, rater in sorted(raters.items(), key=lambda each: (not each[1].shared, each[1].agreement or 0))
        ]
        headers = ["Rater", "Labels", "Shared", "Their own", *(f"{judge} in their place" for judge in best)]
        return Table(caption, headers, rows)

    def _kappas_table(self) -> Table:
        rows = [
            [f"{shorten(first, 30)} and {shorten(second, 30)}", format_figure(kappa)]
            for first, kappas in self.kappas.items()
            for second, kappa in kappas.items()
            if first < second
        ]
        return Table("Between each two raters", ["Raters", "Weighted kappa" if self.scale else "Kappa"], rows)

    def _judges_table(self) -> Table:
        rows = []
        has_gaps = any(standing.cases < self.shared for standing in self.judges.values())
        for name, standing in self.judges.items():
            figures = [self._cell(standing.judge), self._cell(standing.people), self._gap(standing.difference)]
            judge = f"{name}, on {counted(standing.cases, 'case')}" if has_gaps else name
            rows.append([judge, *figures, _FINDINGS[standing.finding]])
        measure = "distance from" if self.scale else "agreement with"
        return Table(
            f"Each judge as one more person, by its {measure} a rater",
            ["Judge", "Its own", "People's", "Gap", "Finding"],
            rows,
            tones=[_TONES[standing.finding] for standing in self.judges.values()],
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class RatedAnswers:
    """The answers that raters and judges gave to the same questions: one about each case, or each of its items.

    Attributes:
        names: The raters' names, by their numbers.
        labels: The raters' answers.
        cases: The number of each question's case.
        units: The number of each question's unit.
        verdicts: Each judge's answer to each question, from 0 to 1. NaN is unscored.
        asked: Which questions were put to each judge.
        guesses: An answer to each question that takes no reading of its case, if that is not one constant.
        slot_guesses: Each judge's answers if it always picked one slot, where it saw pairs in one order.
        parts: What tells the questions apart, since a judge may be worse on only some.
    """

    names: Sequence[str]
    labels: RaterLabels
    cases: Groups
    units: Groups
    verdicts: Mapping[str, Floats] = field(default_factory=dict)
    asked: Mapping[str, Mask] = field(default_factory=dict)
    guesses: Floats | None = None
    slot_guesses: Mapping[str, Sequence[Floats]] = field(default_factory=dict)
    parts: CaseParts | None = None


def measure_raters(answers: RatedAnswers, scale: Scale | None = None, min_coverage: float = 0.0) -> RaterFigures | None:
    """Return the raters' figures, or None if no question was answered by more than one of them."""
    breaks = tie_breaks(answers.labels)
    labels = breaks.rest
    agreement = labels.by_case(labels.with_others)
    ceiling = grouped_mean(agreement, answers.units)
    if ceiling is None:
        return None
    found = standings(
        answers.labels,
        answers.verdicts,
        answers.asked,
        answers.units,
        answers.guesses,
        parts=answers.parts,
        min_coverage=min_coverage,
        slot_guesses=answers.slot_guesses,
    )
    judges = {}
    for name in sorted(found, key=lambda name: (found[name].finding != "as good", -found[name].difference.estimate)):
        scored = labels.shared & answers.asked[name] & np.isfinite(answers.verdicts[name])
        judges[name] = replace(
            found[name], cases=len(np.unique(answers.cases[scored])), doubt=_chief_doubt(found[name])
        )
    return RaterFigures(
        names=list(answers.names),
        shared=len(np.unique(answers.cases[labels.shared])),
        disputed=len(np.unique(answers.cases[agreement < 1])),
        alpha=raters_alpha(labels, answers.units),
        kappas=_kappas(labels, answers.names),
        ceiling=ceiling,
        by_rater=_each_rater(answers, labels),
        judges=judges,
        scale=scale,
        min_coverage=min_coverage,
        outliers=[answers.names[rater] for rater in standing_out(labels, answers.units)],
        tie_breakers=[answers.names[rater] for rater in breaks.raters],
        third_labels=breaks.third_labels,
    )


def _is_worse_overall(standing: JudgeStanding) -> bool:
    """Return whether a judge is proved worse than all the raters, than the careful ones, or than the busiest."""
    careful = standing.without_outliers or standing
    return "worse" in (standing.finding, careful.finding) or standing.doubt == "busiest raters"


def _weak_parts(standing: JudgeStanding) -> list[str]:
    return list({**standing.worse_on, **standing.suspect_on, **standing.thin_on})


def _misses_several_labels(standing: JudgeStanding) -> bool:
    return sum(part.startswith(BY_LABEL) and not part.endswith(ONE_RATER) for part in _weak_parts(standing)) > 1


def _chief_doubt(standing: JudgeStanding) -> StandingDoubt | None:
    """Return the doubt to report. A lack of labels is not it, once the judge is proved worse somewhere."""
    if standing.doubt not in _CALLS_FOR_LABELS:
        return standing.doubt
    if standing.worse_on:
        return "weak part"
    return "lowered bar" if _is_worse_overall(standing) else standing.doubt


def _about_doubt(doubt: StandingDoubt, standing: JudgeStanding) -> str:
    if doubt in _CALLS_FOR_LABELS and (standing.worse_on or _is_worse_overall(standing)):
        return "More labels would not mend where it is worse, so align it or try another judge."
    return _DOUBTS[doubt].format(where=_where(standing.suspect_on))


def _where(parts: Iterable[str]) -> str:
    return listed([f"where {part}" for part in parts], MOST_WEAK_SPOTS_TOLD, longest=200)


def _small_share(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def _kappas(labels: RaterLabels, names: Sequence[str]) -> dict[str, dict[str, float]]:
    counts = np.bincount(labels.of_cases(labels.shared).raters, minlength=len(names))
    busiest = sorted(np.argsort(-counts, kind="stable")[:MOST_KAPPAS].tolist())
    kappas = {}
    for first, row in zip(busiest, rater_kappas(labels, busiest).tolist(), strict=True):
        others = zip(busiest, row, strict=True)
        kappas[names[first]] = {names[other]: kappa for other, kappa in others if other != first and np.isfinite(kappa)}
    return kappas


def _each_rater(answers: RatedAnswers, labels: RaterLabels) -> dict[str, OneRater]:
    count = len(answers.names)

    def means(of_labels: Floats) -> list[float | None]:
        return [None if np.isnan(mean) else mean for mean in labels.by_rater(of_labels, count).tolist()]

    def case_counts(given: RaterLabels) -> list[int]:
        raters_of_cases = np.unique(np.stack([given.raters, answers.cases[given.cases]]), axis=1)[0]
        return [int(each) for each in np.bincount(raters_of_cases, minlength=count)]

    label_counts, shared_counts = case_counts(answers.labels), case_counts(labels.of_cases(labels.shared))
    own = means(labels.with_others)
    by_judge = {judge: means(labels.in_place_of_each(verdicts)) for judge, verdicts in answers.verdicts.items()}
    scored = {judge: labels.shared & np.isfinite(verdicts) for judge, verdicts in answers.verdicts.items()}
    scored_counts = {judge: case_counts(labels.of_cases(kept)) for judge, kept in scored.items()}
    own_where_scored = {
        judge: means(np.where(kept[labels.cases], labels.with_others, np.nan)) for judge, kept in scored.items()
    }
    return {
        name: OneRater(
            labels=label_counts[number],
            shared=shared_counts[number],
            agreement=own[number],
            judges={judge: agreements[number] for judge, agreements in by_judge.items()},
            scored={judge: counts[number] for judge, counts in scored_counts.items()},
            where_scored={judge: agreements[number] for judge, agreements in own_where_scored.items()},
        )
        for number, name in enumerate(answers.names)
    }
