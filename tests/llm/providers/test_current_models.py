"""What a user reads names no model that its vendor's SDK says will shut down."""

import re
from importlib.resources import files

import pytest
from anthropic.resources.messages.messages import DEPRECATED_MODELS
from genai_prices.data import providers

from harness.public_data import ROOT

# The figures and the changelog say which model was measured or renamed, and that stays true.
READ_BY_USERS = [
    ROOT / "README.md",
    *(page for page in (ROOT / "docs").glob("*.md") if page.name != "figures.md"),
    *(ROOT / "examples").glob("*.py"),
    *(path for path in (ROOT / "src").rglob("*.py") if path.name != "families.py"),  # It must know old models too.
]


@pytest.fixture(scope="module")
def ending():
    source = (files("openai") / "types/chat/completion_create_params.py").read_text(encoding="utf-8")
    notices = re.findall(r'- ((?:"[^"]+",? ?)+): Announced shutdown date', " ".join(source.split()))
    google = next(each for each in providers if each.id == "google")  # Its own SDK has no such list.
    return {
        *(name for notice in notices for name in re.findall(r'"([^"]+)"', notice)),
        *DEPRECATED_MODELS,
        *(model.id for model in google.models if model.deprecated),
    }


def named_in(text):
    return set(re.findall(r"\b(?:(?:gpt|claude|gemini)-[\w.-]*\w|o\d(?:-[\w-]+)?\b)", text))


def test_the_sdks_notices_are_still_found(ending):
    assert named_in("--judge openai:gpt-4o-mini, o3 or gpt-5.4-mini.") & ending == {"gpt-4o-mini", "o3"}


def test_docs_help_and_examples_name_current_models(ending):
    found = {path.name: named_in(path.read_text(encoding="utf-8")) & ending for path in READ_BY_USERS}
    assert {name: models for name, models in found.items() if models} == {}
