"""Drawing the cases of a comparison for people to label, from a file of answers or from a result."""

from collections.abc import Sequence
from typing import Any, Unpack

from evenhand.core.advice import as_typed, option
from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError
from evenhand.data.files import ReadOptions, Source
from evenhand.data.files.reading import refuse_selection
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.labels.compared import AnsweredCase, baseline_pair_pool, case_pool, cases_in_file
from evenhand.jobs.labels.samples import sample_table
from evenhand.jobs.labels.sampling import Pool
from evenhand.jobs.lifecycle import async_twin
from evenhand.jobs.selection import seeded
from evenhand.jobs.targets.base import Output


@check_arguments
def sample_cases(
    source: Source | TargetComparison,
    n: int,
    seed: int = 0,
    models: Sequence[str] | None = None,
    *,
    pairs: bool = False,
    keep: Sequence[str] | None = None,
    **reading: Unpack[ReadOptions],
) -> list[dict[str, Any]]:
    """Draw random cases of a comparison for people to label. Each output has a row, with no version's name.

    Args:
        source: The result of `compare_targets`, or a source of several models' answers, as for that.
        n: The most cases to draw. A case has a row for each different output.
        seed: The seed for the draw. Another number draws another sample.
        models: Draw only from these of a file's models, the baseline first.
        pairs: Draw `n` pairs, each of the baseline's output and another, for people to say which is better.
        keep: Further columns to copy from the source, for `by`. Whoever labels the table will see them.
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
        images: With "omit", a note takes the place of each image.
        image_folder: A folder in which an image's path may be, besides the file's own.
    """
    pool = comparison_pool(source, models or (), pairs=pairs, **seeded(reading, seed))
    return sample_table(pool, n, seed, keep or ())


asample_cases = async_twin(sample_cases)


def comparison_pool(
    source: Source | TargetComparison,
    models: Sequence[str] = (),
    shows: Sequence[str] = (),
    *,
    pairs: bool = False,
    **reading: Unpack[ReadOptions],
) -> Pool[Any]:
    """Return the pool of a comparison's cases or pairs. `shows` names any further columns that people are to see."""
    if not isinstance(source, TargetComparison):
        name, cases = cases_in_file(source, models, **reading)
    elif models:
        raise InputError(f"{as_typed('--model', 'models')} picks models of a file. A comparison is sampled whole.")
    else:
        refuse_selection(reading, "A recorded comparison")
        name, cases = "the comparison", _cases_of(source)
    return baseline_pair_pool(name, cases) if pairs else case_pool(name, cases, shows)


def answered_case(outputs: Sequence[Output]) -> AnsweredCase:
    """Return one question's outputs, the baseline's first, as a case that labels can be matched to."""
    return AnsweredCase.of([each.question for each in outputs], [each.case for each in outputs])


def _cases_of(comparison: TargetComparison) -> list[AnsweredCase]:
    is_unfinished = comparison.units is None and not comparison.conclusive  # Units are stored when the job ends.
    if comparison.dry_run or is_unfinished:
        raise InputError("That comparison did not judge all its cases, so a sample of it would be no fair one.")
    if comparison.adaptive and comparison.adaptive.cases < comparison.adaptive.of:
        raise InputError(
            f"That comparison stopped early, and labels correct all the cases. Run it with no {option('adaptive')}."
        )
    compared, candidates = list(comparison.cases), len(comparison.targets) - 1
    by_question = (compared[start : start + candidates] for start in range(0, len(compared), candidates))
    return [answered_case([own[0].before, *(each.after for each in own)]) for own in by_question]
