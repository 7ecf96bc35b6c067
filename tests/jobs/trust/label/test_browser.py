"""The page, by keyboard alone, against the command in a process of its own."""

import json
from pathlib import Path

import pytest

from evenhand import Checklist, audit_judges, rank_models
from evenhand.data.files import write_rows
from evenhand.jobs.labels.sampling import conversation_pool, pair_pool
from evenhand.jobs.trust.label import forms
from evenhand.jobs.trust.label.disputes import read_team_labels
from evenhand.testing import ScriptedJudge
from harness.browser import HAS_BROWSER, chromium

pytestmark = pytest.mark.skipif(not HAS_BROWSER, reason="needs Chromium and Playwright")

PLANTED = '<img src="planted.png"><script>planted()</script>'
OUTPUTS = [{"input": f"Q{n}", "context": PLANTED, "output": f"{PLANTED} {'x' * 200} {n}"} for n in range(5)]
ANSWERS = [{"prompt": f"Q{n}", "model": m, "output": f"{PLANTED} {n} {m[-1]}"} for n in range(5) for m in ("m1", "m2")]
TALKS = [{"messages": [{"role": "user", "content": f"{PLANTED} {n}"}]} for n in range(5)]
ITEMS = {"items": [{"id": id, "description": PLANTED} for id in ("warm", "short")]}
RUBRIC, CHECKLIST = ("--rubric", PLANTED), ("--checklist", "list.json")
# The rows, the options of both commands and of `label` alone, the keys of three answers, and what those write.
KINDS = {
    "yes or no": (OUTPUTS, RUBRIC, (), ["y", "n", "y"], ["yes", "no", "yes"]),
    "points": (OUTPUTS, RUBRIC, ("--scale", 1, 10), ["2", "0", "1"], ["2", "10", "1"]),
    "pairs": (ANSWERS, (), (), ["a", "t", "b"], ["a", "tie", "b"]),
    "checklist": (TALKS, CHECKLIST, (), ["2 1 Enter", "Enter", "2 Enter"], ['["warm", "short"]', "[]", '["short"]']),
}

# The page's timers run only when a test says that the rater has paused, so no test depends on the machine's speed.
HELD_TIMERS = """{
  const timers = new Map();
  const real = setTimeout;
  let count = 0;
  setTimeout = (run, delay) => (delay < 100 ? real(run, delay) : (timers.set(--count, run), count));
  clearTimeout = (id) => timers.delete(id);
  runTimers = () => timers.forEach((run, id) => (timers.delete(id), run()));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


class Page:
    def __init__(self, context, url, width):
        self.page = context.new_page()
        self.page.set_viewport_size({"width": width, "height": 700})
        self.page.goto(url)
        self.pause()

    def pause(self):
        self.page.wait_for_function("() => (runTimers(), document.body.ariaBusy === 'false')", polling=10)

    def press(self, keys):
        for key in keys.split():
            self.page.keyboard.press(key)
            self.pause()

    def hurry(self, keys):
        """Presses each key once the server has replied to the last, but with no pause."""
        for key in keys.split():
            self.page.keyboard.press(key)
            self.page.wait_for_function("() => !sending", polling=10)

    def click(self, selector):
        self.page.click(selector)
        self.pause()

    def text(self, selector):
        return self.page.locator(selector).inner_text()


@pytest.fixture
def visit(browser):
    """Opens an address, by default on a phone, and afterwards finds no script error and no request to any other."""
    context, errors, requests, urls = browser.new_context(), [], set(), set()
    context.on("weberror", errors.append)
    context.on("request", lambda request: requests.add(request.url))
    context.add_init_script(HELD_TIMERS)
    yield lambda url, width=390: urls.add(url) or Page(context, url, width)
    context.close()
    assert errors == [] and requests == urls


@pytest.mark.parametrize("kind", KINDS)
def test_labels_survive_a_kill_and_go_to_audit(kind, visit, spawn, sheet, cli):
    rows, asked, options, (first, second, third), written = KINDS[kind]
    column = "covered" if asked == CHECKLIST else "label"
    write_rows("rows.jsonl", rows)
    Path("list.json").write_text(json.dumps(ITEMS))
    command = ("label", "rows.jsonl", "--output", "labels.csv", "--no-browser", *asked, *options)

    process = spawn(*command)
    tab = visit(process.stdout.readline().strip())
    assert PLANTED in tab.text("#case") and tab.page.locator("img").count() == 0
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 390
    shown = tab.text("#case")
    tab.press(f"{second} u")
    assert tab.text("#case") == shown and sheet.column(column) == [""] * 5
    tab.press(f"w s u n n y 1 Escape {first} s {second}")
    assert sheet.column(column) == [written[0], "", written[1], "", ""]
    shown = tab.text("#case")
    process.kill()
    process.wait()
    tab.press(third)
    assert tab.text("#case") == shown and "That was not saved" in tab.text("#problem")

    process = spawn(*command)
    tab = visit(process.stdout.readline().strip())
    assert (tab.text("#case"), tab.text("#count")) == (shown, "2 of 5 labelled, 1 skipped")
    tab.press(f"{third} s r {first}")
    assert sheet.column(column) == [written[0], *written, ""] and sheet.column("note")[:2] == ["sunny1", ""]
    process.terminate()
    assert process.wait() == 0 and "4 of 5 are labelled" in process.stderr.read()

    ran = cli("audit", "labels.csv", *asked, "--judge", "gpt-4o", "--json")
    assert ran.code == 0 and ran.json["cases" if asked == CHECKLIST else "labelled"] == 4


def test_two_tabs_lose_nothing(visit, labelling, sheet):
    with labelling(OUTPUTS) as idle:
        one, two = visit(idle.url), visit(idle.url)
        assert one.text("#case") != two.text("#case")
        one.press("y")
        two.press("n n")
        one.press("y")
        assert sorted(sheet.column()) == ["", "no", "no", "yes", "yes"]
        assert one.text("#case") == two.text("#case")  # Only one is left.
        one.press("y")
        two.press("n")
        assert "labelled somewhere else" in two.text("#problem") and two.text(".chosen").startswith("Yes")
        two.press("s")
        assert sheet.column().count("yes") == 3 and two.text("#done h1") == "All done. Thank you."


def chat(question, tool):
    call = {"id": tool, "type": "function", "function": {"name": tool, "arguments": '{"order": 7}'}}
    return [
        {"role": "user", "content": "Hello."},
        {"role": "assistant", "content": "How can I help?"},
        {"role": "user", "content": question},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": tool, "content": f"{tool} ran"},
        {"role": "assistant", "content": "Done."},
    ]


@pytest.mark.filterwarnings("ignore::evenhand.core.errors.EvenhandWarning")
@pytest.mark.parametrize("width", [1280, 390])
def test_each_side_of_a_pair_of_chats_shows_its_own_calls_and_rank_and_audit_read_the_labels(
    visit, labelling, judge_who_wants, width
):
    sides = {"output_a": "refund", "output_b": "erase"}
    rows = [
        {"model_a": "good", "model_b": "bad"} | {side: chat(f"Refund {n}.", tool) for side, tool in sides.items()}
        for n in range(6)
    ]
    write_rows("chats.jsonl", rows)
    with labelling(pair_pool("chats.jsonl"), forms.better_side(None)) as idle:
        tab = visit(idle.url, width)
        for _ in rows:
            shared, panels = tab.text(".panel.instruction"), tab.page.locator(".answer").all_inner_texts()
            assert "How can I help?" in shared and "Refund " in shared and "calls" not in shared
            own = [
                [tool for tool in sides.values() if f"calls {tool}" in text and f"{tool} ran" in text]
                for text in panels
            ]
            assert sorted(own) == [["erase"], ["refund"]] and [text.count("Done.") for text in panels] == [1, 1]
            assert tab.page.evaluate("document.documentElement.scrollWidth") <= width
            tab.page.locator(".answer").last.evaluate("(it) => it.scrollIntoView()")
            tab.press("a" if own[0] == ["refund"] else "b")
        assert tab.text("#count") == "6 of 6 labelled"
    ranked = rank_models("chats.jsonl", ScriptedJudge(winners="tie"), labels="labels.csv").to_dict()
    assert ranked["best_model"] == "good"
    judge = judge_who_wants("refund")
    assert audit_judges("labels.csv", judge, recheck=0).to_dict()["judges"]["scripted"]["accuracy"] == 1


def test_no_stray_key_answers_a_case_that_nobody_saw(visit, labelling, sheet):
    with labelling(OUTPUTS) as idle:
        tab = visit(idle.url)
        tab.press("w o k Enter n o y e s Escape")
        assert set(sheet.column()) == {""}
        tab.hurry("y y n s s")
        assert tab.text("#count") == "1 of 5 labelled" and "ok\nnoyes" in sheet.column("note")
        tab.pause()
        tab.hurry("s s")
        tab.pause()
        tab.hurry("i n s a n e")  # Typed with the note closed.
        assert tab.text("#count") == "1 of 5 labelled, 1 skipped"


def test_an_undo_straight_after_an_answer_counts_and_no_key_is_dropped_in_silence(visit, labelling, sheet):
    with labelling(OUTPUTS) as idle:
        tab = visit(idle.url)
        tab.press("n")
        tab.hurry("y u u")
        assert tab.text("#count") == "1 of 5 labelled" and "too soon" in tab.text("#problem")
        tab.pause()
        # Both keys come before the server has replied.
        press = "(key) => document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
        tab.page.evaluate(f"[...'yu'].forEach({press})")
        tab.pause()
        assert sorted(sheet.column()) == ["", "", "", "", "no"]
        tab.hurry("y")
        tab.click("#undo")
        tab.hurry("b u t")  # Typed with the note closed.
        assert sorted(sheet.column()) == ["", "", "", "", "no"]


def test_the_page_says_what_was_saved_and_any_earlier_answer_can_be_reopened(visit, labelling, sheet):
    with labelling(OUTPUTS) as idle:
        visit(idle.url).press("y y")
        tab = visit(idle.url)
        tab.press("n")
        assert tab.text("#saved b").endswith(": No")
        old, first = sheet.read(), sheet.column().index("yes")
        tab.click("#list")
        tab.click(f"dialog button:has-text('Case {first + 1}: Yes')")
        assert old[first]["input"] in tab.text("#case") and tab.text(".chosen").startswith("Yes")
        tab.press("n")
        sheet.write(old)
        with pytest.warns(Warning, match="1 older answer"):
            tab.click("#saved button")
        assert f"1 older answer (case {first + 1})" in tab.text("#notices") and sheet.column()[first] == "no"
        tab.click("#remove")
        assert sheet.column()[first] == "" and tab.text("#saved b").endswith("No label")


def test_code_tables_and_a_long_rubric_keep_their_shape_on_a_phone(visit, labelling):
    code = "def total(rows):\n    return sum(row.price * row.quantity for row in rows if row.is_paid)"
    table = "| Plan | Monthly price | Seats | Support | Storage |\n|-|-|-|-|-|\n| Enterprise | $1,200 | 5 | 2 | 9 |"
    rows = [{"output": f"{'Some prose. ' * 9}\n```python\n{code}\n```\n{table}\n\n{code}"}]
    with labelling(rows, forms.yes_or_no("Is it right in every way? " * 40)) as idle:
        page = visit(idle.url).page
        lines = (
            "(all) => all.map((each) => Math.floor(each.clientHeight / parseFloat(getComputedStyle(each).lineHeight)))"
        )
        assert page.eval_on_selector_all("pre", lines) == [4, 2]
        assert set(page.eval_on_selector_all("td", lines)) == {1} and page.locator("td").count() == 5
        page.wait_for_function("() => document.querySelectorAll('.overflowing').length == 3", polling=10)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.eval_on_selector("#question", "(it) => it.scrollHeight == it.clientHeight")
        assert page.locator("footer").bounding_box()["height"] < 175


def test_a_checklist_is_not_saved_before_its_items_are_seen(visit, labelling, sheet):
    talks = [{"messages": [{"role": "user", "content": f"Turn {turn} of {n}"} for turn in range(30)]} for n in range(2)]
    checklist = Checklist(ITEMS["items"])
    with labelling(conversation_pool(talks, checklist.roles), forms.items_found(checklist)) as idle:
        tab = visit(idle.url)
        assert tab.page.locator("#save").bounding_box()["y"] > tab.page.locator("fieldset").bounding_box()["y"] > 700
        tab.press("Enter")
        assert sheet.column("covered") == ["", ""] and "Nothing is saved yet" in tab.text("#problem")
        tab.press("1")
        tab.hurry("Enter Enter")
        assert sorted(sheet.column("covered")) == ["", '["warm"]']


def test_settling_shows_each_raters_answer_and_note(visit, labelling, sheet):
    said = {"Ada": ("yes", PLANTED), "Bo": ("no", "Too long")}
    write_rows(
        "all.csv", [OUTPUTS[0] | {"rater": name, "label": label, "note": note} for name, (label, note) in said.items()]
    )
    with labelling(read_team_labels([Path("all.csv")])) as idle:
        tab = visit(idle.url)
        assert tab.page.locator(".opinion").all_inner_texts() == [f"Ada\nYes\n{PLANTED}", "Bo\nNo\nToo long"]
        assert tab.page.locator(".opinions").bounding_box()["y"] < tab.page.locator(".answers").bounding_box()["y"]
        tab.page.evaluate("scrollTo(0, document.body.scrollHeight)")
        tab.press("n")
        assert tab.text("#count") == "1 of 1 settled" and sheet.column() == ["no"]
