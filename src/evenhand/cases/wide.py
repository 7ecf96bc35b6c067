"""Which columns of a wide file are models."""

import re
from collections.abc import Sequence
from itertools import pairwise

from evenhand.core.errors import InputError
from evenhand.core.text import listed
from evenhand.datasets import Rows
from evenhand.datasets.columns import Columns

# Columns that describe the prompt or a run. Some words do so only alone: "long-context" may be a model.
_ABOUT = re.compile(
    r"(.*[\s_.-])?(id|uid|uuid|index|idx|number|name|note|comment|remark|description|category|type|topic|subject|"
    r"tag|difficulty|date|time|timestamp|at|by|status|url|metadata|truth|label|winner|score|rating|cost|latency|"
    r"ms|token|length)s?"
    r"|(#|no\.?|nr|row|key|slug|title|domain|subset|split|dataset|source|task|level|language|lang|created|updated|"
    r"author|owner|reviewer|team|priority|link|meta|context|input|instruction|question|query|system|criteria|"
    r"rubric|reference|expected|gold|target|temperature|seed)s?"
    r"|(system|reference|expected|gold|correct|ideal)[\s_-]?(prompt|answer|output|response)s?"
    r"|(prompt|question|case|row)id",
    re.IGNORECASE,
)


def model_columns(rows: Rows, chosen: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns, and a note that says which were read unless the user has `chosen`."""
    others = rows.others
    outputs = [column for column in others if Columns(["output"]).fits([column])]
    models = [column for column in others if column in chosen or not (column in outputs or _ABOUT.fullmatch(column))]
    if chosen:
        return models, []
    # An output column beside a repeated prompt is a long file whose model column has another name.
    long = outputs and any(a == b for a, b in pairwise(sorted(row.text("prompt") or "" for row in rows)))
    if len(models) < 2 or long:
        raise InputError(
            f"{rows.name}: there is no 'model' column, and a ranking needs at least two models. Give "
            "prompt, model and output columns, or a prompt column and one column for each model. "
            f"The columns are: {listed(map(repr, rows.columns), 12)}."
            + (" If some of them are models, name each with --model." if len(others) > 1 else "")
        )
    skipped = [column for column in others if column not in models]
    ignored = f" Ignored: {listed(skipped, 12)}." if skipped else ""
    return models, [
        f"Read these columns as models: {listed(models, 12)}.{ignored} To choose others, name each with --model."
    ]
