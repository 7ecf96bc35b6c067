"""Giving each case a cause, by a classifier that is not told whether the case failed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from evenhand.core.errors import InputError
from evenhand.core.outcomes import Planned
from evenhand.core.text import as_json, caseless
from evenhand.data.case import Case
from evenhand.jobs.causes.samples import SampledCase, is_blank
from evenhand.jobs.found_causes import BLANK, CRASHED, OTHER
from evenhand.judging.judges.base import Judge, Scorer
from evenhand.judging.metrics.base import column_in
from evenhand.judging.metrics.classifier import Classifier, allow_label_without_score
from evenhand.judging.metrics.expectations import EXPECT
from evenhand.llm.gateway import gather

PURPOSE = "classifying"
REFERENCE = "reference"
QUESTION = (
    "Which of these descriptions is true of this case? Go only by what it shows, and not by whether the output is good "
    "or bad."
)


@dataclass(frozen=True, slots=True)
class CaseView:
    """What a model may see of a case: what was asked, what was wanted and what was answered.

    The score, the judge's reason and the further columns, which may hold a label, are all left out. With any of them
    a classifier could give a cause to failures alone, and every cause would look as if it set them apart.
    """

    shows: Sequence[str] = ()
    """The further columns that the user has let it see."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([REFERENCE, EXPECT, "expected_tools", *self.shows]))

    def of(self, case: Case) -> Case:
        """Return the case as a classifier gets it. A classifier takes `expected` for a label, so that is a column."""
        columns = {name: case.column(column_in(case, name) or name) for name in self.columns}
        return Case(
            output=None if is_blank(case) else case.output,
            input=case.input,
            context=case.context,
            trajectory=case.trajectory,
            system=case.system,
            metadata=columns | {REFERENCE: case.shown("expected") or None},
            images=case.images,
        )

    def texts(self, case: Case) -> dict[str, str]:
        """Return the same as texts, by their names."""
        seen = self.of(case)
        # A conversation holds its own input.
        asked = () if isinstance(case.input, list) and case.is_conversation else ("input",)
        names = ("system", *asked, "context", "trajectory", *self.columns, "output")
        return {name: text for name in names if (text := seen.shown(name))}


def cause_known_by_code(case: Case, *, blanks_pass: bool) -> str | None:
    """Return the cause of a failure that has no output to classify."""
    if case.failure:
        return CRASHED
    return BLANK if is_blank(case) and not blanks_pass else None


class CauseClassifier:
    """A judge that chooses, for any case, one of some causes or "other"."""

    def __init__(self, judge: Judge, causes: Mapping[str, str], view: CaseView) -> None:
        names = sorted(causes, key=caseless)  # So that saved causes find the replies of the run that proposed them.
        lines = [f"- {as_json(name)} means {as_json(causes[name] or name)}" for name in names]
        question = "\n".join([QUESTION, *lines, f'- "{OTHER}" means that none of them is true'])
        metric = Classifier(question, [*names, OTHER], name=PURPOSE, shows=view.columns)
        self._judge = judge
        self._scorer = Scorer(judge, allow_label_without_score(metric))
        self._view = view

    @property
    def judge_name(self) -> str:
        return self._scorer.judge_name

    def fault_in(self, sampled: SampledCase) -> str | None:
        """Return why the judge could not be asked about a case, if it could not."""
        case, metric = self._view.of(sampled.outcome.case), self._scorer.metric
        try:
            metric.check(case)
            if images := case.images and case.images_in(*metric.columns_with_images(case)):
                for part in self._judge.parts():
                    part.check_sees(images)
        except InputError as error:
            return str(error)
        return None

    async def classify(self, cases: Sequence[SampledCase]) -> bool:
        """Give each case its cause, or None if that fails. Return False if a dry run only counted some of the calls.

        They go in random order, so that a budget which ends early has served failures and passes alike.
        """
        return all(await gather(sorted(cases, key=attrgetter("lot")), self._classify))

    async def _classify(self, sampled: SampledCase) -> bool:
        if fault := self.fault_in(sampled):
            sampled.cause, sampled.cause_reason = None, fault
            return True
        result = await self._scorer(self._view.of(sampled.outcome.case))
        if isinstance(result, Planned):
            return False
        sampled.cause, sampled.cause_reason = result.label, result.error or result.reason
        return True
