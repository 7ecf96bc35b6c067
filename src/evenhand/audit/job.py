"""An audit from start to finish."""

import asyncio
import warnings
from collections.abc import Sequence
from os import PathLike

from evenhand.audit.cases import Where, check_where, open_labelled, read_cases
from evenhand.audit.live import ask_all, prepare
from evenhand.audit.measures import truth_of
from evenhand.audit.recommendation import label_problem
from evenhand.audit.recorded import open_verdicts, read_verdicts
from evenhand.audit.results import Audit, analyse
from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.gateway import blocking, current_run
from evenhand.judges.base import JudgeLike
from evenhand.judges.scorer import checked_threshold
from evenhand.metrics.registry import MetricLike
from evenhand.scoring.labels import Scale, check_scale

RECHECK = 30


async def aaudit_judges(
    labels: str | PathLike[str],
    judges: JudgeLike | Sequence[JudgeLike] = (),
    *,
    verdicts: str | PathLike[str] | None = None,
    metric: MetricLike | None = None,
    criteria: str | None = None,
    threshold: float | None = None,
    scale: Scale | None = None,
    label_scale: Scale | None = None,
    where: Where | None = None,
    recheck: int = RECHECK,
) -> Audit:
    """Measure live `judges`, or the recorded `verdicts` of some, against a file of labelled cases.

    `scale` is that of recorded scores, and of the labels too unless `label_scale` is given. A live judge is asked
    about `recheck` of the cases a second time, for its repeatability.
    """
    run, where = current_run(), where or {}
    listed = list(judges) if isinstance(judges, Sequence) and not isinstance(judges, str) else [judges]
    if verdicts is not None and (listed or metric is not None or criteria):
        raise InputError(
            "Recorded verdicts take no judge, metric or criteria. To keep some of the file's judges, "
            "give --where judge=NAME for each."
        )
    if recheck < 0:
        raise InputError(f"recheck is a number of cases, so it cannot be {recheck}.")
    check_scale(scale)
    pass_mark = run.settings.threshold if threshold is None else threshold
    checked_threshold(pass_mark)

    recorded = None if verdicts is None else open_verdicts(verdicts)
    table, pairs = open_labelled(labels, None if recorded is None else "winner" in recorded.columns)
    check_where(where, table, *([recorded] if recorded else []))
    if criteria and not pairs:
        raise InputError("--criteria is for pairs. For single outputs, write your criteria as a --rubric.")
    cases = read_cases(table, pairs, where, label_scale, scale, criteria)
    if recorded:
        found = read_verdicts(recorded, cases, where, scale, pass_mark)
        undefined = [each.judge for each in found if each.judge not in run.settings.judges]
    else:
        auditees = prepare(listed or [None], cases, metric, threshold)
        if problem := label_problem(truth_of(cases, pass_mark), pairs):  # While there is time to stop.
            warnings.warn(f"There will be no recommendation: {problem}", EvenhandWarning, stacklevel=1)
        found = await ask_all(auditees, cases, recheck)
        undefined = [each.name for each, given in zip(auditees, listed, strict=False) if not isinstance(given, str)]

    result = await asyncio.to_thread(analyse, cases, found, pass_mark, run.settings.min_coverage, undefined)
    run.record("audit", result.to_dict())
    await run.saved()
    return result


audit_judges = blocking(aaudit_judges)
