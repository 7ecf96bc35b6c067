"""The page, by keyboard alone, against the command in a process of its own."""

import json
from pathlib import Path

import pytest

from evenhand.data.files import write_rows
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


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


class Page:
    def __init__(self, context, url):
        self.page = context.new_page()
        self.page.goto(url)
        self.press("")

    def press(self, keys):
        for key in keys.split() or [None]:
            if key:
                self.page.keyboard.press(key)
            self.page.wait_for_function("() => document.body.ariaBusy === 'false'", polling=10)

    def text(self, selector):
        return self.page.locator(selector).inner_text()


@pytest.fixture
def visit(browser):
    """Opens an address on a phone's screen, and afterwards finds no script error and no request to any other."""
    context, errors, requests, urls = browser.new_context(viewport={"width": 375, "height": 700}), [], set(), set()
    context.on("weberror", errors.append)
    context.on("request", lambda request: requests.add(request.url))
    yield lambda url: urls.add(url) or Page(context, url)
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
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 375
    shown = tab.text("#case")
    tab.press(f"{second} u")
    assert tab.text("#case") == shown and sheet.column(column) == [""] * 5
    tab.press(f"w s u n n y 1 Enter {first} s {second}")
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
