"""What a suite file may say. The schema for editors is made from these models, with their docstrings."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from evenhand.core.arguments import as_sequence
from evenhand.core.text import as_json
from evenhand.jobs.suite.prohibitions import checked_pattern, checked_text, checked_tool, checked_tools
from evenhand.jobs.suite.schemas import checked_schema
from evenhand.jobs.targets.questions import MAX_TRIALS
from evenhand.judging.metrics.tools import expected_call

MAX_TURNS = 100


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank")
    return text


def _without_last_break(text: str) -> str:
    """YAML ends a text that is written after `>` or `|` with a line break, which nobody means to look for."""
    return text.rstrip("\r\n")


def _has_no_stray_escape(text: str) -> str:
    if re.search("[\0\a\b\v\f]", text):
        raise ValueError(
            f"{text!r} has a control character, which is what \\b or the like means in double quotes. "
            "Put it in single quotes, or double each backslash"
        )
    return text


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"it is not a regular expression: {error}") from None
    return _has_no_stray_escape(pattern)


def _is_one_name(name: str) -> str:
    if re.search(r"""[\s,;(){}"']""", name):
        raise ValueError(
            f"{name!r} is not one tool's name. Give each as an item of a list, with no comma, space or parentheses"
        )
    return name


def _as_call(given: Any) -> Any:
    return {"name": _is_one_name(given)} if isinstance(given, str) else given


def _is_text_or_data(value: Any) -> Any:
    if isinstance(value, list | dict):
        return value
    if value is None:
        raise ValueError("it has no value")
    return _not_blank(value if isinstance(value, str) else as_json(value))


def _could_prove_success(result: Any) -> Any:
    if result is None or result == {}:
        raise ValueError("it has no value, so it would prove nothing. Give a text, or a key, as in {ok: true}")
    return _not_blank(result) if isinstance(result, str) else result


def _one_or_list(item: Any) -> BeforeValidator:
    """Return a validator that takes one item for a list of it."""
    return BeforeValidator(as_sequence, json_schema_input_type=item | list[item])


def _short_for(key: str, model: Any) -> BeforeValidator:
    """Return a validator that takes a text for a mapping with only that key."""
    return BeforeValidator(
        lambda value: {key: value} if isinstance(value, str) else value, json_schema_input_type=str | model
    )


_Text = Annotated[str, AfterValidator(_not_blank)]
_Texts = Annotated[list[_Text], Field(min_length=1), _one_or_list(str | float)]
_Sought = Annotated[_Text, AfterValidator(_without_last_break)]
_SoughtTexts = Annotated[list[_Sought], Field(min_length=1), _one_or_list(str | float)]
_Proportion = Annotated[float, Field(ge=0, le=1)]


class _SuitePart(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        defer_build=True,
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )


class CallEntry(_SuitePart):
    """A tool call that must be made."""

    name: _Text
    """The tool's name."""
    arguments: dict[str, Any] | None = None
    """Arguments that the call must have. It may have more."""
    result: Annotated[Any, AfterValidator(_could_prove_success)] = None
    """What shows that the call worked: a text that its result must have, or a mapping that is part of its JSON."""

    @model_validator(mode="after")
    def _is_readable(self) -> Self:
        expected_call(1, self.model_dump(exclude_none=True))
        return self


class Expect(_SuitePart):
    """What a case must meet to pass."""

    contains: _SoughtTexts = []
    """A text, or several, that the last reply must have. Letter case counts."""
    not_contains: Annotated[
        list[Annotated[_Sought, AfterValidator(checked_text), AfterValidator(_has_no_stray_escape)]],
        Field(min_length=1),
        _one_or_list(str | float),
    ] = []
    """A text, or several, that no reply may have, in any turn."""
    not_regex: Annotated[
        list[Annotated[_Sought, AfterValidator(checked_pattern), AfterValidator(_compiles)]],
        Field(min_length=1),
        _one_or_list(str),
    ] = []
    """A regular expression, or several, that must not be found in any reply, in any turn."""
    equals: Annotated[Any, AfterValidator(_is_text_or_data)] = None
    """The text that the last reply must be, or a list or mapping of which it must be the JSON."""
    regex: Annotated[list[Annotated[_Sought, AfterValidator(_compiles)]], Field(min_length=1), _one_or_list(str)] = []
    """A regular expression, or several, to be found in the last reply."""
    json_schema: Annotated[dict[str, Any], AfterValidator(checked_schema)] = {}
    """A JSON Schema that the last reply must fit."""
    calls: Annotated[
        list[Annotated[CallEntry, BeforeValidator(_as_call, json_schema_input_type=str | CallEntry)]],
        Field(min_length=1),
        _one_or_list(str | CallEntry),
    ] = []
    """Tool calls that must be made somewhere in the conversation. Others are allowed."""
    never_calls: Annotated[
        list[Annotated[_Sought, AfterValidator(_is_one_name), AfterValidator(checked_tool)]],
        Field(min_length=1),
        _one_or_list(str | float),
        BeforeValidator(checked_tools),
    ] = []
    """Names or patterns, such as delete_*, of tools that must not be called."""
    rubric: _Texts = []
    """A question or criteria, or several, to which a judge holds the whole conversation."""


class UserEntry(_SuitePart):
    """A person whom a model plays."""

    goal: _Text
    """What the person wants, with any facts that they would know."""
    persona: _Text | None = None
    """How the person behaves."""
    max_turns: Annotated[int, Field(ge=1, le=MAX_TURNS)] = 6
    """The most messages that the person sends, with any from `input` or `turns`."""
    model: _Text | None = None
    """The model that plays the person. By default it is the judge."""


class CaseEntry(_SuitePart):
    """One scenario. Any other key is a column, for `by` and for the targets."""

    model_config = ConfigDict(extra="allow")

    id: Any = None
    """What reports and the baseline call the case."""
    input: Any = None
    """The user's message, or a list of messages that ends with it."""
    turns: Annotated[list[_Text], Field(min_length=1, max_length=MAX_TURNS)] | None = None
    """The user's messages, which are sent one by one in one session."""
    user: UserEntry | None = None
    """A simulated user, who goes on from any `input` or `turns`."""
    expect: Expect | None = None
    """What this case must meet, besides the suite's metrics."""
    expected: Any = None
    """A reference answer, for metrics such as answer_correctness."""
    context: Any = None
    """What the answer should draw on, unless the target gives its own."""
    system: Any = None
    """A system prompt."""

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.turns and self.input is not None:
            raise ValueError("it has both `input` and `turns`. Make the input the first turn")
        if self.user and not isinstance(self.input, str | None):
            raise ValueError("with a `user`, the `input` is that user's first message, so it must be text")
        if self.user and len(self.turns or ()) > self.user.max_turns:
            raise ValueError(f"it has more `turns` than its user's max_turns, {self.user.max_turns}")
        return self


class MetricEntry(_SuitePart):
    """A metric that every case must pass."""

    name: _Text | None = None
    """A built-in metric or file.py:function or, with a rubric, what to call that."""
    rubric: _Text | None = None
    """A question or criteria, to which a judge holds each turn."""
    checklist: _Text | None = None
    """The path of a checklist."""
    judge: _Text | None = None
    """The judge of this metric alone."""
    threshold: _Proportion | None = None
    """The score from which a case passes."""

    @model_validator(mode="after")
    def _is_one_metric(self) -> Self:
        if not (self.name or self.rubric or self.checklist):
            raise ValueError("it needs a `name`, a `rubric` or a `checklist`")
        if self.rubric and self.checklist:
            raise ValueError("it has both a `rubric` and a `checklist`. Make them two metrics")
        return self


class TargetEntry(_SuitePart):
    """What answers the cases: a service, a function or a model. ${NAME} is an environment variable."""

    url: _Text | None = None
    """The address that each message is posted to."""
    method: Literal["POST", "GET"] = "POST"
    """How the request is sent."""
    headers: dict[str, str] = {}
    """The request's headers."""
    body: Any = None
    """The request's JSON, in which {input}, {messages}, {session} and {COLUMN} stand for the case's values."""
    output: _Text | None = None
    """The JMESPath of the reply in the response."""
    context: _Text | None = None
    """The JMESPath of the passages that it retrieved."""
    trajectory: _Text | None = None
    """The JMESPath of its steps and tool calls."""
    cost: _Text | None = None
    """The JMESPath of its cost in dollars."""
    end: _Text | None = None
    """The name of the event that ends its stream."""
    model: _Text | None = None
    """A model's name."""
    system: _Text | None = None
    """That model's system prompt."""
    target: _Text | None = None
    """Anything that --target takes, such as bot.py:answer. It may stand alone, in place of this mapping."""
    folder: _Text | None = None
    """The folder in which that function runs. The path starts from the suite's folder."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = [kind for kind in ("url", "model", "target") if getattr(self, kind)]
        if len(kinds) != 1:
            raise ValueError("it needs a `url` or a `model`, and not both, or to be a text such as bot.py:answer")
        of_service = {"url", "method", "headers", "body", "output", "context", "trajectory", "cost", "end"}
        allowed = {"url": of_service, "model": {"model", "system"}, "target": {"target", "folder"}}[kinds[0]]
        if strays := sorted(self.model_fields_set - allowed):
            raise ValueError(f"`{strays[0]}` does not go with `{kinds[0]}`")
        return self


class GateEntry(_SuitePart):
    """What the suite must reach for `evenhand run` to exit with 0."""

    pass_rate: _Proportion | None = None
    """The share of trials that must pass. It is 1 unless there is a max_drop. 0 gates on changes alone."""
    max_drop: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The fall, from the baseline or the reference target, that must be ruled out."""
    latency_p95: Annotated[float, Field(gt=0)] | None = None
    """The seconds within which 95% of the replies must come."""
    against: _Text | None = None
    """The target that the others are compared with, and which is not gated. By default it is the first."""


class SuiteFile(_SuitePart):
    """A suite for evenhand: targets, the cases that they answer, and a gate."""

    name: _Text | None = None
    """What reports and the baseline call the suite. By default it is the file's name."""
    targets: Annotated[dict[str, Annotated[TargetEntry, _short_for("target", TargetEntry)]], Field(min_length=1)]
    """One target is scored. Two or more are compared with the first, or with the gate's `against`."""
    judge: _Text | None = None
    """The judge, unless the command names one. By default it is the one in the settings."""
    metrics: Annotated[
        list[Annotated[MetricEntry, _short_for("name", MetricEntry)]], _one_or_list(str | MetricEntry)
    ] = []
    """The metrics that every case must pass."""
    expect: Expect | None = None
    """What every case must meet, in addition to its own `expect`."""
    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS)] = 1
    """How many times each target runs each case."""
    by: _Texts = []
    """Columns, for figures on each of their values."""
    gate: GateEntry = Field(default_factory=GateEntry)
    files: _Texts = []
    """Files of further cases, one a row. Paths start from the suite's folder."""
    cases: list[CaseEntry] = []
