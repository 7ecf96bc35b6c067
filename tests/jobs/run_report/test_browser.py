import pytest

import evenhand
from evenhand.testing import ScriptedJudge
from harness.browser import HAS_BROWSER, chromium

pytestmark = pytest.mark.skipif(not HAS_BROWSER, reason="needs Chromium and Playwright")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_report(browser, cli, project):
    """Opens the last run on a phone, and afterwards finds no console error and no request but for the page."""
    context = browser.new_context(viewport={"width": 375, "height": 700}, offline=True)
    page, errors, requests = context.new_page(), [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))

    def open_it(*options):
        assert cli("report", "--output", "report.html", *options).code == 0
        page.goto((project / "report.html").as_uri())
        return page

    yield open_it
    context.close()
    assert errors == []
    assert {url.partition("#")[0] for url in requests} <= {path.as_uri() for path in project.glob("*.html")}


def test_every_kind_opens_with_its_conclusion_and_planted_text_stays_text(any_run, open_report, cli):
    page = open_report()
    assert page.locator("h1").inner_text().split()[0] == cli("report", "--json").json["conclusion"].split()[0]
    assert "<script>planted()</script>" in page.locator("main").text_content()
    assert [page.locator(selector).count() for selector in ("#planted", "img", "script")] == [0, 0, 1]
    assert page.locator("mark" if any_run == "grades" else "svg").count() > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 375 and fits_a_phone(page)
    if any_run in ("scores", "ranking", "grades"):
        page.get_by_role("searchbox").fill("NEEDLE")
        assert page.locator(".rows > *").count() == 1


def test_scores_are_filtered_and_paged_by_keyboard(record, open_report):
    record("scores")
    page = open_report()
    rows = page.locator(".rows > *")
    assert rows.count() == 50
    page.get_by_role("button", name="Show more").press("Enter")
    assert rows.count() == 60
    for row in "213":  # Failed, unscored, split panel.
        page.get_by_role("combobox").press("ArrowDown")
        assert [text.strip()[0] for text in rows.all_text_contents()] == [row]


def shown(page):
    return page.locator(".rows > *").all_text_contents()


def drop_down(page, name):
    return page.get_by_label(f"Filter by {name}")


def fits_a_phone(page):
    tables = page.locator(".scroll:not(.matrix)")
    return tables.evaluate_all("(all) => all.length > 0 && all.every((each) => each.scrollWidth <= each.clientWidth)")


@pytest.fixture
def red_gate(cli):
    """Of 200 checks, 20 late ones collapse, and ten early ones fail as they did before."""

    def quality(output):
        return float(output)

    def length(output):
        return 1.0

    for collapsed in (range(0), range(80, 100)):
        scores = [0.1 if n < 10 else 0.0 if n in collapsed else 0.9 for n in range(100)]
        rows = [
            {"id": f"row{n}", "input": f"Q{n}", "output": str(score), "topic": "refunds" if n >= 85 else "other"}
            for n, score in enumerate(scores)
        ]
        with evenhand.run():
            evenhand.score_file(rows, [quality, length])
        if not collapsed:
            cli("baseline", "save")


def test_what_fell_comes_first_and_the_filters_combine(red_gate, open_report):
    page = open_report("--by", "topic")
    assert fits_a_phone(page)
    page.get_by_role("button", name="Go to the 200 scores").click()
    assert page.get_by_role("status").bounding_box()["y"] < 700
    assert ["fell: was 0.90" in row and "newly failing" in row for row in shown(page)[:21]] == [True] * 20 + [False]
    assert page.locator(".scored").first.locator(".excerpt").all_inner_texts() == ["Input: Q80", "Output: 0.0"]
    show = page.get_by_label("Filter scores")
    for flag, count in (("fell", 20), ("newly-failing", 20), ("failed", 30)):
        show.select_option(flag)
        assert len(shown(page)) == count
    drop_down(page, "topic").select_option(label="refunds (15)")  # The counts follow the other choices.
    assert len(shown(page)) == 15
    drop_down(page, "metric").select_option(label="length (0)")
    assert page.get_by_role("status").inner_text() == "Nothing matches."
    page.get_by_role("button", name="Clear").click()
    assert page.get_by_role("status").inner_text() == "Showing 50 of 200 scores."


def test_a_figure_opens_its_rows_and_back_applies_what_the_filters_show(red_gate, open_report, project):
    page = open_report("--by", "topic")
    status = page.get_by_role("status")
    page.get_by_role("link", name="refunds: quality").first.click()
    assert status.inner_text() == "Showing 15 of 15 scores." and status.bounding_box()["y"] < 700
    page.get_by_role("searchbox").fill("row9")
    (project / "other.html").write_text('<link rel="icon" href="data:,">')
    page.goto((project / "other.html").as_uri())
    page.go_back()
    assert status.inner_text() == "Showing 10 of 10 scores." and page.get_by_role("searchbox").input_value() == "row9"
    assert drop_down(page, "topic").locator("option:checked").inner_text() == "refunds (10)"
    page.go_back()
    page.wait_for_selector("text=Showing 50 of 200 scores.")
    assert drop_down(page, "topic").input_value() == ""


def test_a_cell_of_a_large_matrix_has_its_names_and_count_and_opens_its_pairs(open_report):
    models = [f"model {letter}" for letter in "abcdefgh"]
    rows = [
        {"prompt": f"Q{n}", "model": model, "output": "x" * size}
        for n in (1, 2)
        for size, model in enumerate(models, 1)
    ]
    evenhand.rank_models(rows, "gpt-4o-mini")
    page = open_report()
    columns = page.locator(".heat thead th").all_inner_texts()
    assert sorted(columns) == models
    cell = page.locator(".heat tbody tr").first.locator("td").last
    assert cell.locator("small").inner_text() == "2"
    cell.click()
    assert [columns[0] in pair and columns[-1] in pair for pair in shown(page)] == [True, True]


def test_grades_are_a_class_list_to_search_with_each_quote_under_its_item(open_report):
    checklist = evenhand.Checklist([{"id": "greets", "description": "Greets"}])
    chats = [
        {"id": n, "student": name, "messages": [{"role": "user", "content": f"Hello {n}."}]}
        for n, name in enumerate(["Ada", "Zoe\u0308", "Grace"])
    ]
    evenhand.grade_file(chats, checklist, "gpt-4o-mini")
    page = open_report()
    assert ["100 of 100" in line for line in page.locator(".rows summary").all_inner_texts()] == [True] * 3
    page.get_by_role("searchbox").fill("zoë")
    page.locator(".rows summary").click()
    assert page.locator(".checklist tr", has_text="greets").locator("q").inner_text() == "Hello 1."
    assert "greets" in page.locator("mark + .badge").inner_text()


def test_a_comparison_is_filtered_by_the_metric_that_fell(open_report):
    def short(output):
        return len(output) < 4

    rows = [
        {"input": f"Q{n}", "model": model, "expected": "Yes", "output": output}
        for n, later in enumerate(["Yes"] * 5 + ["No"] * 3 + ["Never"] * 2)
        for model, output in (("v1", "Yes"), ("v2", later))
    ]
    evenhand.compare_targets(rows, None, ["exact_match", short])
    page = open_report()
    page.get_by_role("link", name="short").click()
    assert ["Never" in case for case in shown(page)] == [True, True]
    drop_down(page, "fell on").select_option(label="exact_match (5)")
    assert len(shown(page)) == 5


def test_a_long_finding_leaves_a_slices_name_on_one_line(browser, cli, project):
    topic = "balance_not_updated_after_transfer"
    for day, judge in enumerate(["old", "new", "new"]):
        rows = [{"input": f"{day} {n}", "output": "a", "topic": topic} for n in range(6)]
        scripted = ScriptedJudge(lambda case: 1.0, name=judge)
        evenhand.score_file(rows, evenhand.Rubric("Is it right?"), scripted, name="prod", by="topic")
    cli("history", "prod", "--output", "history.html")
    with browser.new_page(viewport={"width": 1280, "height": 900}) as page:
        page.goto((project / "history.html").as_uri())
        assert "since the judge changed" in page.locator(".finding").inner_text()
        lines = "cell => { const all = new Range(); all.selectNodeContents(cell); return all.getClientRects().length }"
        assert page.get_by_role("cell", name=topic).evaluate(lines) == 1
