"""Texts that Unicode calls the same are the same, and marks tell words apart."""

from unicodedata import normalize

import pytest

from evenhand import Classifier, score, score_file
from evenhand.judging.checklists.quotes import find_quote
from evenhand.judging.metrics.revisions import revised
from evenhand.judging.metrics.versions import same_metric
from evenhand.testing import ScriptedJudge

WORDS = ["Huế", "부산", "réclamation"]


def decomposed(text):
    return normalize("NFD", text)


@pytest.mark.parametrize("word", WORDS)
def test_exact_match_ignores_the_form(word):
    assert score("exact_match", decomposed(word), expected=word).score == 1
    assert score("exact_match", word, expected=["Oban", decomposed(word)]).score == 1
    assert score("exact_match", f'{{"{word}": ["{word}"]}}', expected={decomposed(word): [decomposed(word)]}).score == 1


@pytest.mark.parametrize(("output", "expected"), [("Hue", "Huế"), ("x2", "x²")])
def test_exact_match_keeps_accents_and_compatibility_forms_apart(output, expected):
    assert score("exact_match", output, expected=expected).score == 0


def test_an_old_baseline_is_comparable_except_where_the_score_changed():
    same, wrong, mended = (score("exact_match", output, expected="Huế") for output in ("Huế", "x", decomposed("Huế")))
    assert [result.metric_version for result in (same, wrong, mended)] == ["1", "1", revised("1")]
    assert same_metric(
        mended.metric_version, wrong.metric_version, None
    )  # So a new baseline still sees that case fall.


def test_a_label_may_be_in_either_form():
    desk = Classifier("Which desk?", ["réclamation", "autre"])
    assert score(desk, "x", expected=decomposed("Réclamation"), judge=ScriptedJudge("réclamation")).score == 1


def test_both_forms_are_one_slice_and_one_column():
    rows = [{"output": "a", "expected": "a", "cité": city} for city in ("Huế", decomposed("HUẾ"), "Hue")]
    slices = score_file(rows, "exact_match", by=decomposed("cité")).slices
    assert [(each.value, each.figures.asked) for each in slices] == [("Hue", 1), ("Huế", 2)]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("quote_form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    ("message", "quote", "found"),
    [
        ("Chúng tôi xin lỗi vì trễ.", "Xin lỗi", "xin lỗi"),
        ("Chúng tôi xin lỗi vì trễ.", "xin loi", None),
        ("Un café, un cafe", "cafe.", "cafe"),
        ("Un café", "cafe", None),
        ("부산 갑니다", "부산!", "부산"),
        ("부산 갑니다", "부사", None),
        ("दुकान बंद है", "दुकान बंद है।", "दुकान बंद है"),
        ("दाम कम है", "दिमा काम हो", None),
        ("ร้านปิดที่นี่", "ปิดที่นี่.", "ปิดที่นี่"),
        ("ข้าวขาว", "ข่าว", None),
        ("Done ✔\ufe0f thanks", "done, thanks", "Done ✔\ufe0f thanks"),
    ],
)
def test_a_quote_keeps_its_marks_in_any_form(message, quote, found, form, quote_form):
    words = find_quote(normalize(quote_form, quote), normalize(form, message))
    assert words == (found and normalize(form, found))
