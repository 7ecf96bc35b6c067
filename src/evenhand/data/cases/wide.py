"""Deciding which columns of a wide file hold models' outputs.

If a column is in doubt, the user is asked to name the models before anything is paid for.
"""

import re
from collections.abc import Sequence
from itertools import islice, pairwise

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.core.text import listed
from evenhand.data.files import Rows
from evenhand.data.files.columns import Columns, fold_name
from evenhand.data.files.rows import FILE
from evenhand.data.images.marking import IMAGE_COLUMNS

# Names of columns that describe the prompt or a run. Some words do so only alone: "long-context" may be a model.
_METADATA_NAME = re.compile(
    r"(.*[\s_.-])?(id|uid|uuid|index|idx|number|name|note|comment|remark|description|category|type|topic|subject|"
    r"tag|difficulty|date|time|timestamp|at|by|status|url|metadata|truth|label|winner|score|rating|cost|latency|"
    r"ms|token|length)s?"
    r"|(#|no\.?|nr|row|key|slug|title|domain|subset|split|dataset|source|task|level|language|lang|created|updated|"
    r"author|owner|reviewer|team|priority|link|meta|context|input|instruction|question|query|system|criteria|"
    r"rubric|reference|expected|gold|target|temperature|seed|trial)s?"
    r"|(system|reference|expected|gold|correct|ideal)[\s_-]?(prompt|answer|output|response)s?"
    r"|(prompt|question|case|row)id",
    re.IGNORECASE,
)
_MODEL_NAME = re.compile(
    r"gpt|claude|gemini|gemma|llama|mi[sx]tral|qwen|deepseek|grok|phi|sonnet|opus|haiku|kimi|glm|command|nova|vicuna|"
    r"\d+b\b|(?<![a-z])(v|o|m|version.?|run.?|prompt.?)\d|model|baseline|candidate|tuned|"
    r"(?<![a-z])(old|new|ours?|base|prod|production|current|before|after|rag)(?![a-z])",
    re.IGNORECASE,
)
# Names that could be either a model's or those of a column of remarks about the answers.
_AMBIGUOUS_NAME = re.compile(
    r"(.*[\s_.-])?(feedback|version|variant|review|critique|explanation|rationale|reason|reasoning|justification|"
    r"analysis|evaluation|assessment|verdict|decision|summary|result|error|issue|observation|thought|detail|hint|"
    r"solution|evidence|annotation|annotator|rater|user|customer|group|region|product|channel|intent|persona)s?",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"[\d\s.,:/$%+TZ-]*(m?s)?|true|false|yes|no", re.IGNORECASE)
SAMPLED_ROWS = 200


def model_columns(rows: Rows, chosen: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the columns that hold models' outputs, and the notes for the user.

    A note says which columns were read, unless the user has `chosen` the models.

    Raises:
        InputError: If fewer than two columns look like models, or a column is in doubt.
    """
    columns = [column for column in rows.others if column != FILE or len(rows.layouts) == 1]
    if chosen:
        if set(chosen) <= set(columns):
            return [column for column in columns if column in chosen], []
        return columns, []  # The caller refuses the unknown model, and lists these.

    columns = [column for column in columns if fold_name(column) not in IMAGE_COLUMNS]  # They are part of the prompt.
    outputs = [column for column in columns if Columns(["output"]).fits([column])]
    models = [column for column in columns if column not in outputs and not _METADATA_NAME.fullmatch(column)]
    prose = _prose_columns(rows)
    ignored = [column for column in columns if column not in models]
    maybe_models = [column for column in ignored if _MODEL_NAME.search(column) and column in prose]
    model_option = as_typed("--model", "models=")

    # An output column beside a repeated prompt is a long file whose model column has another name.
    is_long = bool(outputs) and _has_repeated_prompt(rows)
    if is_long or len(models) + len(maybe_models) < 2:
        advice = f" If some of them are models, name each with {model_option}." if len(columns) > 1 else ""
        raise InputError(
            f"{rows.name}: there is no 'model' column, and at least two models are needed. Give "
            "prompt, model and output columns, or a prompt column and one column for each model. "
            f"The columns are: {listed(map(repr, rows.columns), 12)}.{advice}"
        )
    if doubtful := dict.fromkeys([*maybe_models, *_unlikely_models(models, prose)]):
        raise InputError(
            f"{rows.name}: it cannot be told whether these columns are models: {listed(map(repr, doubtful), 12)}. "
            f"Name each model with {model_option}. The columns are: {listed(map(repr, columns), 30)}."
        )

    note = f"Read these columns as models: {listed(models, 12)}."
    if ignored:
        note += f" Ignored: {listed(ignored, 12)}."
    return models, [f"{note} To choose others, name each with {model_option}."]


def _unlikely_models(models: Sequence[str], prose: set[str]) -> list[str]:
    """Return the columns that were taken for models, but whose name or content casts doubt on that."""
    unlikely = [column for column in models if _AMBIGUOUS_NAME.fullmatch(column)]

    recognised = [column for column in models if _MODEL_NAME.search(column) and column not in unlikely]
    share_a_prefix = len({column[:3] for column in models}) == 1
    if len(recognised) > 1 and not share_a_prefix:
        unlikely += [column for column in models if column not in recognised]

    if len(prose & set(models)) > 1:  # Beside columns of words, one of figures is probably about them.
        unlikely += [column for column in models if column not in prose]
    return unlikely


def _has_repeated_prompt(rows: Rows) -> bool:
    prompts = sorted(row.text("prompt") or "" for row in rows)
    return any(first == second for first, second in pairwise(prompts))


def _prose_columns(rows: Rows) -> set[str]:
    """Return the other columns that hold more than numbers, dates and flags in the first rows."""
    prose: set[str] = set()
    for row in islice(rows, SAMPLED_ROWS):
        undecided = [column for column in rows.others if column not in prose]
        prose.update(column for column in undecided if not _FIGURE.fullmatch((row.text(column) or "")[:100]))
    return prose
