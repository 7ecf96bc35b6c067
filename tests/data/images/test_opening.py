import base64
import io
import os
import pickle
import textwrap

import pytest
from PIL import Image as Pillow

from evenhand.core.errors import InputError
from evenhand.data.images.opening import ImageOpener, Spool
from harness.pictures import data_url, encoded, noise, picture

RED = picture()


@pytest.fixture
def folder(project):
    (project / "data" / "photos").mkdir(parents=True)
    (project / "data" / "photos" / "red.png").write_bytes(RED)
    (project / "outside.png").write_bytes(picture("blue"))
    return (project / "data").resolve()


def test_every_form_of_one_image_is_the_same_image(folder):
    data = noise(1, side=20)
    (folder / "noise.jpg").write_bytes(data)  # Its name and its label lie, as they often do.
    forms = [
        "noise.jpg",
        " photos\\..\\noise.jpg ",
        folder / "noise.jpg",
        data,
        bytearray(data),
        data_url(data, "image/jpeg"),
        encoded(data),
        base64.urlsafe_b64encode(data).decode().rstrip("="),
        "data:image/png;charset=utf-8;base64," + "\n".join(textwrap.wrap(encoded(data), 76)),
    ]
    for spool in (None, Spool()):
        images = [ImageOpener(folders=[folder], spool=spool).open(form) for form in forms]
        assert len(set(images)) == 1
        assert {(each.media_type, each.width, each.read()) for each in images} == {("image/png", 20, data)}


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "GIF"])
def test_each_format_is_taken_whole_and_refused_when_cut_short(format):
    saved = io.BytesIO()
    Pillow.open(io.BytesIO(noise(2, side=64))).save(saved, format)
    data = saved.getvalue()
    assert ImageOpener().open(data).media_type == f"image/{format.lower()}"
    for length in (20, len(data) // 2, len(data) - 40):
        with pytest.raises(InputError, match="is damaged or cut short"):
            ImageOpener().open(data[:length])


def test_a_phones_photograph_and_a_pillow_image_are_taken():
    with_preview = picture(format="MPO", save_all=True, append_images=[Pillow.new("RGB", (8, 8))])
    assert ImageOpener().open(with_preview).media_type == "image/jpeg"
    assert ImageOpener().open(Pillow.new("CMYK", (5, 7))).height == 7


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("photos/blue.png", r"the image 'photos/blue.png' is not in .*data. To allow another folder"),
        ("photos", "is not in"),
        ("../outside.png", "is outside .*data, so it was not opened. To allow another folder, add `image_folder=`"),
        ("../absent.png", "is outside"),
        ("a\0b", "is not a path"),
        (b"", "is empty"),
        (b"%PDF-1.7 ...", "is a PDF"),
        (data_url(b"RIFF....WAVEfmt ", "audio/wav"), "is not a PNG, JPEG, WebP or GIF"),
        (picture(format="BMP"), "is not a PNG, JPEG, WebP or GIF"),
        ("data:image/svg+xml,<svg/>", "is not a PNG, JPEG, WebP or GIF"),
        ("data:image/png;base64,iVBORw0KGgo...", "not valid base64"),
        (RED[:50] + b"\xff" + RED[51:], "is damaged"),
        (picture(format="GIF", save_all=True, append_images=[Pillow.new("RGB", (32, 24))]), "is animated"),
        (RED + bytes(20_000_000), "over the limit of 20 MB"),
        ("http://example.com/a.png", "not https"),
        ("file:///a.png", "not https"),
        ("https://me:hunter2@example.com/a.png", r"'https://example.com/a.png' has a credential"),
        ("https://example.com/a.png?key=sk-openai-secret", "has a credential"),
        ("https://example.com/paper.pdf", "is a PDF"),
        (7, "is not a path, a data URL, an https URL or bytes"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str) else "",
)
def test_what_cannot_be_sent_is_refused_with_its_cause(folder, source, cause):
    with pytest.raises(InputError, match=cause):
        ImageOpener(folders=[folder]).open(source)


def test_an_image_of_too_many_pixels_is_refused_without_being_decoded():
    saved = io.BytesIO()
    Pillow.new("1", (9000, 9000)).save(saved, "PNG")
    with pytest.raises(InputError, match="over 64 million pixels"):
        ImageOpener().open(saved.getvalue())


@pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")
def test_neither_a_link_nor_a_whole_path_leads_out_of_the_folder_unless_that_is_allowed(folder, project):
    (folder / "link.png").symlink_to(project / "outside.png")
    os.mkfifo(folder / "pipe.png")
    for source in ("link.png", str(project / "outside.png")):
        with pytest.raises(InputError, match="is outside"):
            ImageOpener(folders=[folder]).open(source)
        assert ImageOpener(folders=[folder, project.resolve()]).open(source).read() == picture("blue")
    with pytest.raises(InputError, match="is not in"):
        ImageOpener(folders=[folder]).open("pipe.png")


def test_by_default_no_path_is_opened(folder):
    with pytest.raises(InputError, match="never opened"):
        ImageOpener().open(str(folder / "photos" / "red.png"))


def test_a_file_that_changes_is_another_image_and_never_stands_in_for_the_first(folder):
    opener = ImageOpener(folders=[folder])
    first = opener.open("photos/red.png")
    sent_elsewhere = pickle.dumps(first)
    (folder / "photos" / "red.png").write_bytes(picture("green", (40, 40)))
    assert opener.open("photos/red.png").digest != first.digest
    with pytest.raises(InputError, match="has changed or gone"):
        first.read()
    assert pickle.loads(sent_elsewhere).read() == RED


def test_a_url_is_known_by_its_text():
    image = ImageOpener().open("https://example.com/a.png?size=2")
    assert (image.url, image.size) == ("https://example.com/a.png?size=2", 0)
    assert image.digest != ImageOpener().open("https://example.com/a.png?size=3").digest
