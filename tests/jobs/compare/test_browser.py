import json

import pytest

from harness.server import agreeable
from tests.jobs.run_report.conftest import PLANTED
from tests.jobs.run_report.test_browser import browser, open_report, pytestmark  # noqa: F401


@pytest.mark.parametrize("metric", [["--metric", "answer_correctness"], []], ids=["scores", "pairs"])
def test_cases_are_side_by_side_and_filtered_by_slice_and_direction(cli, project, server, open_report, metric):  # noqa: F811
    def reply(call):
        if call.schema is None:
            n, new = int(call.user.split()[0]), call.model == "gpt-4o"
            return PLANTED + " in full" * (n < 10 if not new else n >= 25)
        score = {} if call.section("output") is None else {"score": 9 if "in full" in call.section("output") else 1}
        return agreeable(call) | score | {"reason": f"Because {PLANTED}"}

    server.handler = reply
    rows = [
        {"input": f"{n} {PLANTED}", "expected": PLANTED, "topic": PLANTED if n < 15 else "usual"} for n in range(60)
    ]
    (project / "rows.json").write_text(json.dumps(rows))
    targets = ["--target", "<b>old=gpt-4o-mini", "--target", "new=gpt-4o"]
    assert cli("compare", "rows.json", *targets, *metric, "--judge", "claude-haiku-4-5", "--by", "topic").code == 0

    page = open_report()
    cases = page.locator(".rows > *")
    direction, topic = page.get_by_role("combobox").first, page.get_by_role("combobox").filter(has_text="usual")
    assert "but worse on <script>planted()" in page.locator("hgroup").inner_text()
    assert [page.locator(selector).count() for selector in ("#planted", "img", "script")] == [0, 0, 1]
    assert page.get_by_role("img", name="against cost").locator(".label").all_text_contents() == ["<b>old", "new"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate("[...document.querySelectorAll('.intervals')].every(each => each.scrollWidth <= 375)")
    row = page.locator(".intervals tbody tr").first
    label = row.locator(".number").first.evaluate("cell => getComputedStyle(cell, '::before').content")
    assert label != "none" and row.locator("svg text").first.is_visible() and not page.is_visible(".intervals thead")
    if not metric:
        counts = [row.locator(f"[data-header={name}]").inner_text() for name in ("Won", "Tied", "Lost")]
        assert counts == ["35", "15", "10"]
    assert "Because <script>" in cases.first.inner_text() and "✕" in cases.first.inner_text()
    topic.select_option(index=1)
    assert cases.count() == 15
    direction.select_option("worse")
    assert cases.count() == 10
    direction.select_option("better")
    assert page.get_by_role("status").inner_text() == "Nothing matches."
    topic.select_option(index=0)
    assert cases.count() == 35
    page.set_viewport_size({"width": 1200, "height": 800})
    old, new = (side.bounding_box() for side in cases.first.locator(".side").all())
    assert old["y"] == new["y"] and old["x"] + old["width"] <= new["x"]
