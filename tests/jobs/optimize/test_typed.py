"""Typed outputs, and the request that another program can send."""

import enum
import json
from typing import Any, Literal

import openai
import pytest
from pydantic import BaseModel, Field

from benchmarks.optimizers.planted import FakeModel
from evenhand import COPROOptimizer, EvenhandWarning, InputError, JudgeError, Optimization, optimize, step
from evenhand.core.settings import load_settings
from evenhand.jobs.optimize.proposals import PURPOSE
from evenhand.jobs.optimize.requests import RequestSpec
from evenhand.llm.gateway import Run
from evenhand.llm.gateway.current import enter_run
from evenhand.llm.gateway.estimate import Estimate
from harness.server import Say

Desk = Literal["billing", "shipping"]
TICKETS = [{"input": f"Ticket {number}", "output": ("billing", "shipping")[number % 2]} for number in range(12)]


class Size(enum.Enum):
    SMALL = "small"


class Item(BaseModel):
    name: str
    count: int = Field(1, ge=1)


class Order(BaseModel):
    items: list[Item]
    note: str | None = None


class Cup(BaseModel):
    size: Size | None
    note: str


class Tree(BaseModel):
    branches: list["Tree"]


def returning(annotation, reply=None, metric="exact_match", demos=0):
    def work(text): ...

    work.__annotations__["return"] = annotation
    model = reply and FakeModel(lambda request: "New." if request.purpose == PURPOSE else reply)
    return optimize(COPROOptimizer(1, 1, max_demos=demos), metric, model=model)(work)


@pytest.mark.parametrize(
    ("annotation", "reply", "value", "in_a_file"),
    [
        (Desk, '{"answer": "billing"}', "billing", "billing"),
        ("Desk", "billing\n", "billing", "Billing "),
        (bool, '```json\n{"answer": false}\n```', False, "FALSE"),
        (int, '<think>{"answer": 2}</think>{"answer": 3}', 3, "3"),
        (Desk, '{"answer": "Billing"}', "billing", "billing"),
        (Literal[1, 2, 3], '{"answer": "3"}', 3, "3"),
        (list[str], '```json\n["a", "b"]\n```', ["a", "b"], '["a", "b"]'),
        (list[Desk], '{"answer": ["SHIPPING"]}', ["shipping"], '["Shipping"]'),
        (
            Cup,
            '{"size": "Small", "note": "Small"}',
            Cup(size=Size.SMALL, note="Small"),
            '{"size": "small", "note": "Small"}',
        ),
        (Size, '{"answer": "small"}', Size.SMALL, "small"),
        (list[int], '{"answer": [1, 2]}', [1, 2], "[1, 2]"),
        (Item, '{"count": 2, "name": "tea"}', Item(name="tea", count=2), '{"count": 2, "name": "tea"}'),
    ],
)
def test_a_reply_becomes_the_type_and_equals_its_reference_in_a_file(project, annotation, reply, value, in_a_file):
    program = returning(annotation, reply)
    assert program("x") == value and type(program("x")) is type(value)
    cell = in_a_file.replace('"', '""')
    (project / "examples.csv").write_text("input,output\n" + "".join(f'q{number},"{cell}"\n' for number in range(4)))
    assert program.optimize("examples.csv").score == 1


@pytest.mark.parametrize(
    ("annotation", "reply", "reference"),
    [
        (Desk, '{"answer": "legal"}', "billing"),
        (Literal["mm", "Mm"], '{"answer": "MM"}', "mm"),
        (int, "Three.", 3),
        (Item, '{"name": "tea", "count": 0}', {"name": "a"}),
    ],
)
def test_a_reply_that_does_not_fit_raises_in_use_and_scores_0_on_trial(annotation, reply, reference):
    program = returning(annotation, reply, lambda output: 1)
    with pytest.raises(JudgeError, match="work got a reply in the wrong form"):
        program("x")
    best = program.optimize([{"input": f"q{number}", "output": reference} for number in range(4)])
    assert (best.score, best.coverage) == (0, 1)


@pytest.mark.parametrize("annotation", [dict, dict[str, int], list[Any], object, Tree, int | None, "Absent", FakeModel])
def test_a_type_with_no_schema_is_refused_at_once(annotation):
    with pytest.raises(InputError, match=r"work cannot return .*\. Annotate it"):
        returning(annotation)


def test_a_reference_outside_the_type_is_refused_before_any_call(server):
    with pytest.raises(InputError, match=r"example 13: work could never return .*'billing' or 'shipping'"):
        returning(Desk).optimize([*TICKETS, {"input": "Help", "output": "Legal"}])
    assert not server.calls


def test_a_reply_cut_at_the_users_own_cap_does_not_fit(server):
    @step(max_tokens=3)
    def route(ticket: str) -> Desk: ...

    server.script(Say('{"answer": "bil', finish="length"))
    with pytest.raises(JudgeError, match="wrong form"):
        route("Help.")
    assert len(server.calls) == 1


def test_the_schema_is_one_that_strict_modes_take(server):
    server.handler = lambda call: '{"items": [{"name": "tea", "count": 1}], "note": null}'
    assert returning(Order)("Tea, please.") == Order(items=[Item(name="tea")])
    item = {"name": {"type": "string"}, "count": {"type": "integer"}}
    item = {"type": "object", "properties": item, "required": ["name", "count"], "additionalProperties": False}
    assert server.calls[0].schema == {
        "type": "object",
        "properties": {
            "items": {"type": "array", "items": item},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        },
        "required": ["items", "note"],
        "additionalProperties": False,
    }
    assert '"minimum": 1' in server.calls[0].system


def test_a_typed_step_gives_its_value_to_the_body():
    @step
    def urgent(ticket: str) -> bool: ...

    @optimize(COPROOptimizer(), "exact_match", steps=[urgent], model=FakeModel(lambda request: {"answer": False}))
    def triage(ticket: str) -> str:
        return "now" if urgent(ticket) else "later"

    assert triage("No rush.") == "later"


def filled(template, **arguments):
    """As the manual describes it."""

    def text(slot):
        value = arguments[slot["argument"]]
        if slot["form"] == "list":
            return slot["separator"].join(value)
        return json.dumps(value, ensure_ascii=False) if slot["form"] == "json" else str(value)

    return "".join(part if isinstance(part, str) else text(part) for part in template)


def test_the_openai_sdk_alone_sends_the_tested_request_from_the_exported_file(server, project):
    def by_demos(call):
        right = len(call.messages) > 1 and int(call.user.split()[1]) % 2
        return json.dumps({"answer": "shipping" if right else "billing"}) if call.schema else "New."

    @optimize(COPROOptimizer(1, 1, max_demos=2), "exact_match", model="gpt-4o", max_tokens=30)
    def route(ticket: str, history: list[str], tone: str = "calm") -> Desk:
        """Route the ticket."""
        return f"{ticket} {{kept}}\nBe {tone}.\n- " + "\n- ".join(history)

    server.handler = by_demos
    best = route.optimize([each | {"input": {"ticket": each["input"], "history": ["Hi", "Bye"]}} for each in TICKETS])
    best.save("best.json")
    Optimization.load("best.json", route).export("route.json")
    assert "{ticket} {kept}\n  Be calm.\n  - {history}" in str(best) and '{"answer": "shipping"}' in str(best)

    new = {"ticket": "Ticket 99 {history} 東京", "history": ["a", "b", "c"]}
    assert best.program(**new) == "shipping"
    saved = json.loads((project / "route.json").read_text())["steps"]["route"]
    messages = [*saved["messages"], {"role": "user", "content": filled(saved["template"], **new)}]
    reply = openai.OpenAI().chat.completions.create(
        model=saved["model"],
        messages=messages,
        response_format=saved["response_format"],
        temperature=saved["temperature"],
        max_completion_tokens=saved["max_tokens"],
    )
    ours, theirs = server.calls[-2:]
    assert theirs.body.items() <= ours.body.items() and len(messages) == 6 and messages == best.program.messages(**new)
    assert json.loads(reply.choices[0].message.content)[saved["answer_key"]] == "shipping"


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ("openai:gpt-6-luna", {"max_completion_tokens": 30}),
        ("openai:qwen3-32b", {"temperature": 0, "max_tokens": 30}),
        ("anthropic:claude-haiku-5-5", {"max_tokens": 30}),
        ("gemini:gemini-3.8-flash", {"max_tokens": 30}),
    ],
)
def test_an_exported_request_has_only_what_its_model_takes(model, sent):
    saved = RequestSpec(model=model, max_tokens=30).exported(returning(str).only_step.prompt)
    names = ("temperature", "max_tokens", "max_completion_tokens")
    assert {name: saved[name] for name in names if saved[name] is not None} == sent


def test_each_step_has_its_template_unless_its_function_does_more_than_fill_in_blanks(project):
    @step
    def gather(question: str, context: list[str]) -> str: ...

    @step
    def shout(notes: str) -> str:
        return notes.upper()

    @optimize(
        COPROOptimizer(1, 1), lambda output: 1, steps=[gather, shout], model=FakeModel(lambda r: r.messages[-1].content)
    )
    def agent(question: str) -> str:
        return shout(gather(question, [question[::-1], "It's “so”."]))

    with pytest.warns(EvenhandWarning, match="No template gives every message of shout"):
        agent.optimize(["a", "bc", "def", "question"]).export("agent.json")
    steps = json.loads((project / "agent.json").read_text())["steps"]
    new = {"question": "Who?", "context": ["Ada's", "“Bob”"]}
    assert filled(steps["gather"]["template"], **new) == gather.messages(**new)[-1]["content"]
    assert steps["shout"]["template"] is None and steps["shout"]["example"].startswith("<QUESTION>")


def test_a_dry_run_gives_a_value_of_the_type(server):
    with enter_run(Run(load_settings(), estimate=Estimate())):
        assert returning(Order)("x").items[0].count == 1 and returning(Desk)("x") == "billing"
    assert not server.calls
