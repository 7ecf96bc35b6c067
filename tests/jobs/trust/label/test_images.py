from pathlib import Path

import pytest

from evenhand.data.files import write_rows
from evenhand.jobs.labels.sampling import pair_pool
from evenhand.jobs.trust.label import forms
from harness.browser import HAS_BROWSER, chromium
from harness.pictures import data_url, picture

RED, BLUE = picture("red", (900, 300)), picture("blue")


def test_the_file_has_the_images_as_they_were_given_and_opens_again(labelling, sheet):
    Path("red.png").write_bytes(RED)
    write_rows("rows.jsonl", [{"output": "A boat.", "image": image} for image in ("red.png", data_url(BLUE))])
    with labelling("rows.jsonl") as tab:
        assert [each["source"] for each in tab.state["case"]["images"].values()] in ([data_url(RED)], [data_url(BLUE)])
        tab.label("yes")
    assert sorted(sheet.column("images")) == [data_url(BLUE), "red.png"]
    with labelling("rows.jsonl") as tab:
        assert (tab.state["labelled"], tab.state["total"]) == (1, 2)


@pytest.mark.skipif(not HAS_BROWSER, reason="needs Chromium and Playwright")
def test_the_page_draws_each_image_in_its_panel_and_loads_no_url(labelling):
    drawn = [{"type": "text", "text": "Mine."}, {"type": "image_url", "image_url": {"url": data_url(BLUE)}}]
    row = {"prompt": "Draw it.", "images": [data_url(RED), "https://127.0.0.1:9/a.png"], "v1": drawn, "v2": "I cannot."}
    with labelling(pair_pool([row]), forms.better_side(None)) as tab, chromium() as browser:
        page, requests = browser.new_page(viewport={"width": 375, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(tab.url)
        page.wait_for_function("() => document.images.length == 2 && [...document.images].every((i) => i.complete)")
        assert page.evaluate("[...document.images].map((i) => [i.naturalWidth, !!i.closest('.answer')])") == [
            [900, False],
            [32, True],
        ]
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        text = page.inner_text("#case")
        assert "does not load: https://127.0.0.1:9/a.png" in text and "evenhand image" not in text
        assert set(requests) == {tab.url}
