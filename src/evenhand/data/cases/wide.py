"""Which columns of a wide file are models. Where one is in doubt, the user is asked before anything is paid for."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.core.text import listed
from evenhand.data.files import Rows
from evenhand.data.files.columns import Columns
from evenhand.data.files.reading import FILE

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
_MODEL = re.compile(
    r"gpt|claude|gemini|gemma|llama|mi[sx]tral|qwen|deepseek|grok|phi|sonnet|opus|haiku|kimi|glm|command|nova|vicuna|"
    r"\d+b\b|(?<![a-z])(v|o|m|version.?|run.?|prompt.?)\d|model|baseline|candidate|tuned|"
    r"(?<![a-z])(old|new|ours?|base|prod|production|current|before|after|rag)(?![a-z])",
    re.IGNORECASE,
)
# What people write about answers, or what else could as well be a model's name.
_EITHER = re.compile(
    r"(.*[\s_.-])?(feedback|version|variant|review|critique|explanation|rationale|reason|reasoning|justification|"
    r"analysis|evaluation|assessment|verdict|decision|summary|result|error|issue|observation|thought|detail|hint|"
    r"solution|evidence|annotation|annotator|rater|user|customer|group|region|product|channel|intent|persona)s?",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"[\d\s.,:/$%+TZ-]*(m?s)?|true|false|yes|no", re.IGNORECASE)
SAMPLED = 200


def model_columns(rows: Rows, chosen: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns, and a note that says which were read unless the user has `chosen`."""
    others = [column for column in rows.others if column != FILE or len(rows.layouts) == 1]
    if chosen:
        return [column for column in others if column in chosen] if set(chosen) <= set(others) else list(others), []
    model_option = as_typed("--model", "models")
    outputs = [column for column in others if Columns(["output"]).fits([column])]
    models = [column for column in others if not (column in outputs or _ABOUT.fullmatch(column))]
    prose = _prose(rows)
    # An output column beside a repeated prompt is a long file whose model column has another name.
    long = outputs and any(a == b for a, b in pairwise(sorted(row.text("prompt") or "" for row in rows)))
    named_alike = [column for column in others if _MODEL.search(column) and column not in models and column in prose]
    if long or len(models + named_alike) < 2:
        raise InputError(
            f"{rows.name}: there is no 'model' column, and a ranking needs at least two models. Give "
            "prompt, model and output columns, or a prompt column and one column for each model. "
            f"The columns are: {listed(map(repr, rows.columns), 12)}."
            + (f" If some of them are models, name each with {model_option}." if len(others) > 1 else "")
        )
    known = [column for column in models if _MODEL.search(column) and not _EITHER.fullmatch(column)]
    odd = (
        [column for column in models if column not in known]
        if len(known) > 1 and len({column[:3] for column in models}) > 1
        else []
    )
    # Beside columns of words, one of figures is probably about them.
    unlike = [column for column in models if column not in prose] if len(prose & set(models)) > 1 else []
    if doubts := dict.fromkeys([*named_alike, *filter(_EITHER.fullmatch, models), *odd, *unlike]):
        raise InputError(
            f"{rows.name}: it cannot be told whether these columns are models: {listed(map(repr, doubts), 12)}. "
            f"Name each model with {model_option}. The columns are: {listed(map(repr, others), 30)}."
        )
    skipped = [column for column in others if column not in models]
    kept = f" Ignored: {listed(skipped, 12)}." if skipped else ""
    return models, [
        f"Read these columns as models: {listed(models, 12)}.{kept} To choose others, name each with {model_option}."
    ]


def _prose(rows: Rows) -> set[str]:
    """The columns that hold more than numbers, dates and flags."""
    first = list(islice(rows, SAMPLED))
    return {name for name in rows.others if any(not _FIGURE.fullmatch((row.text(name) or "")[:100]) for row in first)}
