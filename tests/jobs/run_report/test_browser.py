import pytest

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

    def open_it():
        assert cli("report", "--output", "report.html").code == 0
        page.goto((project / "report.html").as_uri())
        return page

    yield open_it
    context.close()
    assert errors == []
    assert requests == [(project / "report.html").as_uri()]


def test_every_kind_opens_with_its_conclusion_and_planted_text_stays_text(any_run, open_report, cli):
    page = open_report()
    assert page.locator("h1").inner_text().split()[0] == cli("report", "--json").json["conclusion"].split()[0]
    assert "<script>planted()</script>" in page.locator("main").text_content()
    assert [page.locator(selector).count() for selector in ("#planted", "img", "script")] == [0, 0, 1]
    assert page.locator("mark" if any_run == "grades" else "svg").count() > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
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
