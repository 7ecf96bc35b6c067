import json
import random
from copy import deepcopy
from itertools import cycle, pairwise, permutations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from evenhand import InputError, ToolCorrectness, compare_targets, score, score_file
from evenhand.data.files import write_rows
from evenhand.judging.metrics.matching import largest_matching, most_in_order
from evenhand.pytest_plugin.check import Checker

FIND, BOOK = {"name": "find", "arguments": {"city": "Oslo"}}, {"name": "book", "arguments": {"seat": 4}}
ASK = {"role": "user", "content": "Book a seat"}


def openai(calls):
    made = [{"type": "function", "function": each | {"arguments": json.dumps(each["arguments"])}} for each in calls]
    return [{"role": "assistant", "content": None if calls else "I cannot.", "tool_calls": made}]


def responses(calls):
    return [{"type": "function_call", **each, "arguments": json.dumps(each["arguments"])} for each in calls]


def anthropic(calls):
    uses = [{"type": "tool_use", "name": each["name"], "input": each["arguments"]} for each in calls]
    return [{"role": "assistant", "content": uses}]


def gemini(calls):
    return [{"role": "model", "parts": [{"functionCall": {"name": c["name"], "args": c["arguments"]}} for c in calls]}]


def book(**arguments):
    return {"name": "book", "arguments": arguments}


@pytest.mark.parametrize(
    ("made", "expected", "value", "reason"),
    [
        ([BOOK, FIND], [FIND, BOOK], 1, "2 of 2 expected calls made."),
        ([], [], 1, "No call was expected, and none was made."),
        ([FIND], [], 0, 'Not expected: find({"city": "Oslo"}).'),
        ([FIND], [FIND, BOOK], 0.5, 'Missing: book({"seat": 4}).'),
        ([FIND, FIND, FIND, BOOK], [FIND, FIND, BOOK], 0.75, "Not expected: find"),
        ([book(seat=5)], [BOOK], 0, "book: `seat` is 5, not 4."),
        ([book(seat="4")], [BOOK], 0, '`seat` is "4", not 4.'),
        ([book(seat=True)], [book(seat=1)], 0, "`seat` is true, not 1."),
        ([book(row=4)], [BOOK], 0, "`seat` is missing (expected 4) and `row` was not expected."),
        ([book(seat=4.0, row=None)], [BOOK], 1, ""),
        ([book(seat=5), BOOK], ["book", BOOK], 1, ""),
        ([BOOK, book(seat=5)], [{"name": "book"}, BOOK], 1, ""),
        ([BOOK], [book()], 0, "`seat` was not expected"),
        ([{"name": "book", "arguments": '{"seat": 4'}], ["book"], 0, "book: its arguments cannot be parsed"),
        ([{"name": "book", "arguments": "[4]"}], ["book"], 0, "cannot be parsed"),
        ([{"name": "book", "arguments": ""}], [book()], 1, ""),
        ([{"role": "assistant", "tool_call": BOOK}, {"role": "tool", **FIND}], [BOOK, FIND], 1, ""),
        ([{"role": "user", "content": BOOK}], [], 1, ""),
        (["find", {"name": "book"}], ["book", "find"], 1, ""),
        ([book(seat=n) for n in range(9)], [], 0, "And 5 more."),
    ],
)
def test_the_score_and_its_reason(made, expected, value, reason, server):
    result = score("tool_correctness", trajectory=made, expected_tools=expected)
    assert (result.score, result.passed, result.judge) == (value, value == 1, "code")
    assert reason in result.reason and not server.calls


def test_order_matters_only_when_asked():
    assert score("tool_correctness_ordered", trajectory=[FIND, BOOK], expected_tools=[FIND, BOOK]).score == 1
    result = score("tool_correctness_ordered", trajectory=[BOOK, FIND], expected_tools=[FIND, BOOK])
    assert result.score == 0.5 and "Out of order: expected find, book, got book, find." in result.reason


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"expected_tools": None}, r"needs `expected_tools`.*\[\] if no tool"),
        ({"expected_tools": '[{"name": "book"'}, "needs `expected_tools`"),
        ({"expected_tools": BOOK}, "needs `expected_tools`: a list"),
        ({"expected_tools": [BOOK, {"arguments": {}}]}, "Call 2 .* has no tool's name"),
        ({"expected_tools": [4]}, "has no tool's name"),
        ({"expected_tools": [{"name": 4}]}, "has no tool's name"),
        ({"expected_tools": ["book(seat=4)"]}, "has no tool's name"),
        ({"expected_tools": [{"name": "book", "arguments": [4]}]}, "not an object"),
        ({"expected_tools": [{"name": "book", "argumnets": {"seat": 4}}]}, "'argumnets' and no 'arguments'"),
        ({"expected_tools": [BOOK] * 1001}, "over the limit"),
        ({"trajectory": [{"action": "book", "action_input": 4}]}, "could be a call"),
        ({"trajectory": '[{"role": "assistant", "tool_ca'}, "could be a call"),
        ({"trajectory": [{"role": "assistant", "content": "On it.", "action": "book"}]}, "could be a call"),
        ({"trajectory": None}, "a `trajectory` or an `output`"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_input_is_refused_before_any_call(fields, cause, server):
    good = {"trajectory": [BOOK], "expected_tools": [BOOK]}
    with pytest.raises(InputError, match=f"row 2: .*{cause}"):
        score_file([good | {"input": "Go"}, good | {"input": "Go"} | fields], ["tool_correctness"])
    assert not server.calls


@pytest.mark.parametrize("file", ["rows.jsonl", "rows.csv", "pandas.csv"])
@pytest.mark.parametrize(
    "layout",
    [
        lambda calls: {"trajectory": openai(calls)},
        lambda calls: {"messages": [ASK, *anthropic(calls)]},
        lambda calls: {"messages": [ASK, *responses(calls)]},
        lambda calls: {"input": "Go", "messages": openai(calls)},
        lambda calls: {"output": openai(calls)[0]},
        lambda calls: {"output": {"model": "m", "message": openai(calls)[0]}},
        lambda calls: {"messages": [ASK], "output": gemini(calls)[0]},
        lambda calls: {"trajectory": openai(calls), "output": openai(calls)[0]},
        lambda calls: {"output": "Done.", "tools_called": calls},
    ],
)
def test_calls_are_found_in_any_layout(layout, file, cli):
    rows = [
        layout(made) | {"expected_tools": wanted} for made, wanted in [([BOOK], [BOOK]), ([], []), ([FIND], [BOOK])]
    ]
    pd.DataFrame(rows).to_csv(file, index=False) if file == "pandas.csv" else write_rows(file, rows)
    ran = cli("score", file, "--metric", "tool_correctness", "--json")
    assert [each["score"] for each in ran.json["results"]] == [1, 1, 0]


def test_other_tools_rows_are_read():
    calls = [{"name": "book", "args": {"seat": 4}}]
    said = [{"type": "human", "content": "Go"}, {"type": "ai", "content": "", "tool_calls": calls}]
    fields = {"trajectory": "user_input", "expected_tools": "reference_tool_calls"}
    assert (
        score_file([{"user_input": said, "reference_tool_calls": calls}], "tool_correctness", fields=fields).to_dict()[
            "mean"
        ]
        == 1
    )
    calls = [
        {"name": "find", "description": "Looks up", "output": "x"},
        {"name": "book", "inputParameters": {"seat": 4}},
    ]
    row = {"input": "Go", "actual_output": "Done.", "tools_called": calls, "expected_tools": calls}
    assert score_file([row], "tool_correctness").to_dict()["mean"] == 1


def test_a_screenshot_in_a_result_is_no_obstacle():
    shot = {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "image", "source": {}}]}]}
    row = {"messages": [ASK, *anthropic([BOOK]), shot], "expected_tools": [BOOK]}
    assert score_file([row], "tool_correctness").to_dict()["mean"] == 1


def test_targets_are_compared_by_their_calls():
    def agent(slip):
        return lambda seat: {"output": "Done.", "trajectory": openai([book(seat=seat + slip)])}

    rows = [{"input": f"Seat {n}", "seat": n, "expected_tools": [book(seat=n)]} for n in range(12)]
    assert compare_targets(rows, {"v1": agent(0), "v2": agent(1)}, "tool_correctness").verdict == "worse"


def test_a_check_names_the_difference():
    Checker().tool_correctness(trajectory=[BOOK, FIND], expected_tools=[FIND, BOOK])
    with pytest.raises(AssertionError, match="Out of order"):
        Checker().tool_correctness_ordered(trajectory=[BOOK, FIND], expected_tools=[FIND, BOOK])


def picked(accepted, rng):
    """One of each argument's accepted values. "" leaves it out, and objects within have such lists too."""

    def within(value):
        if isinstance(value, dict) and all(isinstance(each, list) for each in value.values()):
            return picked(value, rng)
        return [within(each) for each in value] if isinstance(value, list) else value

    chosen = {name: rng.choice(values) for name, values in accepted.items() if values}
    return {name: within(value) for name, value in chosen.items() if value != ""}


def altered(calls, rng):
    yield "extra", [*calls, rng.choice(calls or [FIND])]
    if calls:
        place = rng.randrange(len(calls))
        yield "missing", calls[:place] + calls[place + 1 :]
        renamed, changed = deepcopy(calls), deepcopy(calls)
        renamed[place]["name"] += "_2"
        yield "name", renamed
        arguments = changed[place]["arguments"]
        name = rng.choice(sorted(arguments) or ["other"])
        value = arguments.get(name)
        arguments[name] = (
            not value if type(value) is bool else value + 1 if type(value) in (int, float) else f"{value}x"
        )
        yield "argument", changed


def test_on_bfcl_right_calls_score_1_and_every_alteration_less(data):
    rng, rows = random.Random(0), []
    for case, shape in zip(data.rows("bfcl/cases.jsonl"), cycle([openai, responses, anthropic, gemini])):
        right = [each | {"arguments": picked(each["arguments"], rng)} for each in case["expected"]]
        for kind, calls in [("right", rng.sample(right, len(right))), *altered(right, rng)]:
            rows.append({"trajectory": [*case["messages"], *shape(calls)], "expected_tools": right, "kind": kind})
    found = {
        each.name: each.figures.metrics["tool_correctness"]
        for each in score_file(rows, "tool_correctness", by="kind").slices
    }
    counts = {kind: (each.passed, each.scored) for kind, each in found.items()}
    assert counts == {"right": (300, 300), "extra": (0, 300)} | dict.fromkeys(("missing", "name", "argument"), (0, 240))


LOOK_UP = {"name": "get_seat", "arguments": {"seat": 4}}
TRIP = book(seat=4, who={"name": "Ada", "age": 30}, legs=[{"to": "Oslo", "meal": True}])


@pytest.mark.parametrize(
    ("options", "made", "expected", "value"),
    [
        ({"allow_extra": True}, [LOOK_UP, BOOK], [BOOK], 1),
        ({"allow_extra": True}, [LOOK_UP, BOOK], [BOOK, FIND], 0.5),
        ({"allow_extra": True}, [BOOK], [], 1),
        ({"allow_extra": True, "ordered": True}, [BOOK, LOOK_UP, FIND], [FIND, BOOK], 0.5),
        ({"ignore": ["get_*"]}, [LOOK_UP, BOOK], [BOOK, "get_row"], 1),
        ({"ignore": "get_*"}, [LOOK_UP, BOOK, FIND], [BOOK], 0.5),
        ({"ignore": ["get"]}, [LOOK_UP], [], 0),
        ({"partial_arguments": True}, [TRIP], [book(who={"name": "Ada"}, legs=[{"to": "Oslo"}])], 1),
        ({"partial_arguments": True}, [TRIP], [book(legs=[])], 0),
        ({"partial_arguments": True}, [TRIP], [book(legs=[{"meal": 1}])], 0),
        ({"partial_arguments": True}, [TRIP, BOOK], [BOOK, book(who={"age": 30})], 1),
    ],
)
def test_the_options(options, made, expected, value):
    assert score(ToolCorrectness(**options), trajectory=made, expected_tools=expected).score == value


def test_the_options_on_the_command_line(cli):
    write_rows(file := "rows.jsonl", [{"trajectory": [LOOK_UP, TRIP], "expected_tools": [BOOK]}])

    def mean(metric, *options):
        return cli("score", file, "--metric", metric, *options, "--json").json["mean"]

    assert mean("tool_recall") == 0
    assert mean("tool_recall", "--partial-arguments") == 1
    assert mean("tool_correctness", "--partial-arguments") == 0.5
    assert mean("tool_correctness", "--partial-arguments", "--ignore-tool", "get_*") == 1
    assert mean("tool_correctness_ordered", "--partial-arguments", "--allow-extra") == 1
    assert "go with --metric tool_correctness" in cli("score", file, "--metric", "exact_match", "--allow-extra").err
    assert "apart" in cli("score", file, "--metric", "tool_recall", "--ignore-tool", "a,b").err


def test_options_that_change_a_score_change_its_name_or_version():
    options = [
        {},
        {"ignore": "a"},
        {"ignore": "b"},
        {"allow_extra": True},
        {"ordered": True},
        {"partial_arguments": True},
    ]
    metrics = [ToolCorrectness(**each) for each in options]
    assert len({(metric.name, metric.version) for metric in metrics}) == len(options)


@pytest.mark.parametrize("shape", [openai, anthropic, gemini])
def test_calls_in_one_message_have_no_order(shape):
    steps = [*shape([FIND, LOOK_UP]), *shape([BOOK])]
    assert score("tool_correctness_ordered", trajectory=steps, expected_tools=[LOOK_UP, FIND, BOOK]).score == 1
    assert score("tool_correctness_ordered", trajectory=steps, expected_tools=[FIND, BOOK, LOOK_UP]).score == 2 / 3


def test_a_column_of_calls_keeps_its_order():
    row = {"output": "Done.", "tools_called": [BOOK, FIND], "expected_tools": [FIND, BOOK]}
    assert score_file([row], "tool_correctness_ordered").to_dict()["mean"] == 0.5


@given(st.integers(0, 4), st.lists(st.integers(1, 3), max_size=3), st.randoms(use_true_random=False))
def test_matching_agrees_with_trying_every_assignment(rows, sizes, rng):
    group_of = [group for group, size in enumerate(sizes) for _ in range(size)]
    table = np.array([rng.random() < 0.4 for _ in range(rows * len(group_of))], bool).reshape(rows, len(group_of))
    choices = product(*([None, *np.flatnonzero(row)] for row in table))
    matchings = [[column for column in choice if column is not None] for choice in choices]
    matchings = [each for each in matchings if len(set(each)) == len(each)]
    in_order = [each for each in matchings if all(group_of[a] <= group_of[b] for a, b in pairwise(each))]
    assert len(largest_matching(table)) == max(map(len, matchings))
    assert most_in_order(table, sizes) == max(map(len, in_order))


def test_the_order_of_listing_never_changes_a_partial_match():
    metric = ToolCorrectness(partial_arguments=True)
    made, expected = [book(seat=4, row=1), book(seat=4), book(row=1)], [book(seat=4), book(seat=4, row=1), "book"]
    for calls, wanted in product(permutations(made), permutations(expected)):
        assert score(metric, trajectory=list(calls), expected_tools=list(wanted)).score == 1


def test_calls_in_a_models_raw_text_are_read_or_refused():
    written = f"<think><tool_call>{json.dumps(FIND)}</tool_call></think><tool_call>\n{json.dumps(BOOK)}\n</tool_call>"
    assert score("tool_correctness", written, expected_tools=[BOOK]).score == 1
    assert score("tool_correctness", trajectory=[{"from": "gpt", "value": written}], expected_tools=[]).score == 0
    assert score("tool_correctness", '<tool_call>{"name": "bo', expected_tools=[]).score == 0
    with pytest.raises(InputError, match="markup that is not known"):
        score("tool_correctness", "[TOOL_CALLS]book{}", expected_tools=[])


def test_on_taubench_the_metric_agrees_with_the_recorded_reward(data):
    episodes = list(data.rows("taubench/episodes.jsonl"))
    metric = ToolCorrectness(["get_*", "search_*", "list_*", "calculate", "think", "transfer_to_human_agents"])
    passed = [each["passed"] for each in score_file(episodes, metric).results()]
    succeeded = [episode["reward"] == 1 for episode in episodes]
    assert sum(a == b for a, b in zip(passed, succeeded, strict=True)) == 187  # 93.5%, as its source says.
    recalled = [each["passed"] for each in score_file(episodes, "tool_recall").results()]
    assert sum(a and b for a, b in zip(recalled, succeeded, strict=True)) == 57
