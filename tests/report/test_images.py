import base64
import io
import re

import pytest
from markupsafe import Markup
from PIL import Image as Pillow

import evenhand
from evenhand.core.images import Image
from evenhand.data.images.opening import ImageOpener
from evenhand.report import images
from harness.browser import HAS_BROWSER, chromium
from harness.pictures import noise, picture


def page(*shown):
    found = {image.digest: image for image in shown}
    placing = images.PageImages(found.get)
    return "".join(str(placing.placed_in(Markup(image.mark))) for image in shown)


def embedded(html):
    return [Pillow.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(r'src="data:.*?,(.*?)"', html)]


def test_a_large_image_is_on_the_page_once_as_a_small_copy():
    image = ImageOpener().open(noise(1, side=1000))
    html = page(image, image)
    assert [copy.size for copy in embedded(html)] == [(800, 800)]
    assert html.count("<img") == 2 and len(html) < image.size / 4


def test_a_photograph_is_shown_upright_and_without_its_exif_data():
    exif = Pillow.Exif()
    exif[0x0112], exif[0x010F] = 6, "A camera's maker"
    [copy] = embedded(page(ImageOpener().open(picture(size=(40, 20), format="JPEG", exif=exif))))
    assert (copy.size, dict(copy.getexif())) == ((20, 40), {})


def test_sixteen_bits_of_grey_stay_grey(monkeypatch):
    monkeypatch.setattr(images, "SMALL_BYTES", 0)
    saved = io.BytesIO()
    Pillow.new("I;16", (900, 900), 32768).save(saved, "PNG")
    [copy] = embedded(page(ImageOpener().open(saved.getvalue())))
    assert copy.getpixel((5, 5))[0] == pytest.approx(128, abs=3)


def test_a_url_is_text_and_is_never_loaded():
    html = page(Image.at_url('https://example.com/"><script>.png'))
    assert "example.com/&#34;&gt;&lt;script&gt;.png" in html
    assert "<img" not in html and "href" not in html


def test_a_page_says_where_it_has_no_room_or_no_image(monkeypatch):
    monkeypatch.setattr(images, "MAX_IMAGE_BYTES", 10)
    red, blue = (ImageOpener().open(picture(colour)) for colour in ("red", "blue"))
    assert len(embedded(html := page(red, blue))) == 1
    assert "left out here" in html
    assert "not in the records" in images.PageImages({}.get).placed_in(Markup(red.mark))


@pytest.mark.skipif(not HAS_BROWSER, reason="needs Chromium and Playwright")
def test_a_browser_draws_every_copy_of_an_image_on_any_page_of_a_listing(cli, project):
    rows = [{"output": f"Answer {n}.", "expected": "No.", "image": picture()} for n in range(60)]
    evenhand.score_file(rows, "exact_match")
    assert cli("report", "--output", "report.html").code == 0
    with chromium() as browser:
        tab = browser.new_page()
        tab.goto((project / "report.html").as_uri())
        tab.fill("input[type=search]", "Answer 57.")
        tab.wait_for_function("() => document.images.length == 1 && document.images[0].naturalWidth == 32")
        assert tab.locator("img").get_attribute("data-copy")
