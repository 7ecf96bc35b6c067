"""Samples as tables, for people to label in a spreadsheet."""

from collections.abc import Sequence
from typing import Any, Unpack

from evenhand.core.arguments import check_arguments
from evenhand.data.files import ReadOptions, Source
from evenhand.jobs.labels.further_columns import asked_columns, further_cells
from evenhand.jobs.labels.sampling import Cells, Pool, as_written, output_pool, pair_pool, with_same_columns
from evenhand.jobs.lifecycle import async_twin
from evenhand.jobs.selection import seeded


@check_arguments
def sample_outputs(
    source: Source, n: int, seed: int = 0, *, keep: Sequence[str] | None = None, **reading: Unpack[ReadOptions]
) -> list[dict[str, Any]]:
    """Draw random rows for people to label. Each has only what a judge would see, and an empty `label`.

    Args:
        source: A path, several paths, rows or a frame, as for `score_file`.
        n: The most rows to draw.
        seed: The seed for the draw. Another number draws another sample.
        keep: Further columns to copy from the source, for `by`. Whoever labels the table will see them.
        from_: The tool in whose layout the source is, such as "otel".
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
        images: With "omit", a note takes the place of each image.
        image_folder: A folder in which an image's path may be, besides the file's own.
    """
    return sample_table(output_pool(source, **seeded(reading, seed)), n, seed, keep or ())


@check_arguments
def sample_pairs(
    source: Source,
    n: int,
    seed: int = 0,
    models: Sequence[str] | None = None,
    *,
    keep: Sequence[str] | None = None,
    **reading: Unpack[ReadOptions],
) -> list[dict[str, Any]]:
    """Draw random pairs for people to label. Each has its sides shuffled, no model names and an empty `label`.

    Args:
        source: A path, several paths, rows or a frame, as for `rank_models`.
        n: The most pairs to draw.
        seed: The seed for the draw. Another number draws another sample.
        models: Draw only from these of the source's models.
        keep: Further columns to copy from the source, for `by`. Whoever labels the table will see them.
        from_: The tool in whose layout the source is, such as "otel".
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
        images: With "omit", a note takes the place of each image.
        image_folder: A folder in which an image's path may be, besides the file's own.
    """
    return sample_table(pair_pool(source, models or (), **seeded(reading, seed)), n, seed, keep or ())


asample_outputs = async_twin(sample_outputs)
asample_pairs = async_twin(sample_pairs)


def sample_table(pool: Pool[Any], n: int, seed: int, keep: Sequence[str]) -> list[Cells]:
    """Return the rows that a pool draws, as a table with an empty `label` column."""
    drawn = [row.cells for row in pool.draw(n, seed)]
    further = asked_columns(keep, pool, drawn)
    texts = with_same_columns([as_written(cells) for cells in drawn])
    ends = [further_cells(cells, further) | pool.order_cells(place) for place, cells in enumerate(drawn, 1)]
    record = pool.draw_cells()
    return [row | {"label": ""} | end | record for row, end in zip(texts, ends, strict=True)]
