"""What counts as a secret of the process, and how it is hidden and revealed."""

import json
import os
import pickle
from collections import namedtuple
from dataclasses import dataclass
from urllib.parse import quote

import openai
import pydantic
import pytest

from evenhand import OpenAIJudge
from evenhand.core import secrets
from evenhand.core.secrets import could_stand_for, hide, reveal
from evenhand.core.text import excerpt, shorten

KEY = "sk-proj-4fT9xQ2mVb7LcZ81hYw0"


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    """The process never forgets a secret, so each test starts with none."""
    monkeypatch.setattr(secrets, "_known", secrets._KnownSecrets())
    monkeypatch.setattr(secrets, "_hidden_here", {})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_API_KEY", KEY),
        ("OPENAI_API_KEY_2", KEY),
        ("STRIPE_KEY", "rk_test_51Hq8xT2eZvKYlo2C"),
        ("HF_TOKEN", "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"),
        ("AWS_BEARER_TOKEN_BEDROCK", "ABSKQmVkcm9ja0FQSUtleS0x"),
        ("AWS_SECRET_ACCESS_KEY", "/Jq7rXUtnFEMI/K7MDENG/bPxRfiCYzt3Wq9d0Lm"),
        ("PGPASSWORD", "Tr0ub4dor&3"),
        ("ADMIN_PASSWORD", "83920174"),
        ("client_secret", "0b9f3c1e-77aa-4d52-9c3e-5f1d2a6b8c90"),
    ],
)
def test_a_variable_that_is_named_like_a_credential_is_hidden(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    hidden = hide(f"It is {value}.")
    assert hidden.startswith("It is [real credential ") and hidden.endswith(" hidden by evenhand].")
    assert reveal(hidden) == f"It is {value}."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD", "postgres"),
        ("DB_PASSWORD", "internationalization"),
        ("KEYBOARD", "international"),
        ("KEYBOARD_LAYOUT", "us-international-2024"),
        ("ADMIN_PASSWORD", "8392017"),
        ("MAX_TOKENS", "100000000"),
        ("MAX_TOKEN", "1.5e+10000"),
        ("OPENAI_API_KEY", "not-needed"),
        ("EOS_TOKEN", "<|end_of_turn_token|>"),
        ("TOKENIZER", "meta-llama/Llama-3.1-8B"),
        ("TOKEN_MODEL", "claude-haiku-4-5"),
        ("TOKEN_URL", "https://login.example.com/oauth2/v2"),
        ("SSH_PRIVATE_KEY", "/home/ada/.ssh/id_ed25519"),
        ("SSH_PRIVATE_KEY", r"C:\Users\ada\.ssh\id_ed25519"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "keys/project-4f3a9c1b2d.json"),
        ("ISSUE_KEY", "PROJ-1234"),
        ("SORT_KEY", "created_at_2024_utc"),
        ("BUILD_ID", KEY),
    ],
)
def test_a_word_a_path_or_a_number_is_left_alone(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    row = {"output": [f"It is {value}."]}
    assert hide(row) is row


def test_each_key_in_a_list_and_the_password_in_an_address_are_hidden(monkeypatch):
    monkeypatch.setenv("API_KEYS", f"{KEY},other-{KEY[::-1]}")
    monkeypatch.setenv("DATABASE_URL", "postgres://ada:w1nter%2Fsun@db/main")
    assert hide(f"{KEY} other-{KEY[::-1]} w1nter/sun w1nter%2Fsun").count("hidden by evenhand") == 4
    assert hide("postgres ada db/main") == "postgres ada db/main"


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"api_key": KEY},
        lambda: {"api_key_env": "HOUSE"},
        lambda: {"headers": {"X-Gateway-Token": f"Bearer {KEY}"}},
        lambda: {"headers": {"Cookie": f"theme=dark; session={KEY}"}},
        lambda: {"base_url": f"http://ada:{KEY}@127.0.0.1/v1"},
        lambda: {"base_url": f"http://127.0.0.1/v1?token={KEY}"},
        lambda: {"extra_body": {"fallback": {"api_key": KEY}}},
        lambda: {"client": openai.AsyncOpenAI(api_key=KEY)},
    ],
)
def test_a_providers_credentials_are_hidden_once_it_is_made(monkeypatch, options):
    monkeypatch.setenv("HOUSE", KEY)
    assert hide(KEY) == KEY
    OpenAIJudge("m", **options())
    assert KEY not in hide(KEY)


def test_a_providers_other_options_are_not(server):
    OpenAIJudge("m", base_url=f"{server.url}/account-12345678/v1", api_key="lm-studio", headers={"X-Beta": "2024-07a"})
    text = "account-12345678 lm-studio 2024-07a"
    assert hide(text) == text


def test_a_judge_that_was_unpickled_in_another_process_brings_its_key(monkeypatch):
    copy = pickle.dumps(OpenAIJudge("m", api_key=KEY))
    monkeypatch.setattr(secrets, "_known", secrets._KnownSecrets())
    pickle.loads(copy).check(None)
    assert KEY not in hide(KEY)


def test_a_key_is_hidden_however_it_is_escaped_or_cut(monkeypatch):
    key = 'Zq7/a+b"c\\d=9 x'
    monkeypatch.setenv("APP_SECRET", key)
    for text in (key, quote(key), quote(key, safe=""), json.dumps(key), repr(ValueError(key))):
        assert "Zq7" not in hide(text) + shorten(text, 8) + excerpt(text, 8)
        assert reveal(hide(text)) == text


def test_a_key_stays_secret_after_it_leaves_the_environment(monkeypatch):
    monkeypatch.setenv("APP_TOKEN", KEY)
    hidden = hide(KEY)
    del os.environ["APP_TOKEN"]
    assert hide(KEY) == hidden == hide(hidden)


def test_two_keys_stay_apart_and_only_a_process_with_the_key_can_reveal_it(monkeypatch):
    monkeypatch.setenv("APP_TOKEN", KEY)
    monkeypatch.setenv("OLD_TOKEN", f"{KEY}x")
    hidden, other = hide(KEY), hide(f"{KEY}x")
    assert hidden != other and other.endswith("]")
    monkeypatch.delenv("OLD_TOKEN")
    monkeypatch.setattr(secrets, "_known", secrets._KnownSecrets())
    monkeypatch.setattr(secrets, "_hidden_here", {})
    assert reveal([hidden, other]) == [KEY, other]
    assert could_stand_for(f"It is {other}.", f"It is {KEY}x.") and not could_stand_for(
        f"It is {other}.", "It is no x."
    )


def test_an_object_keeps_its_type_and_the_users_own_is_not_changed(monkeypatch):
    monkeypatch.setenv("APP_TOKEN", KEY)

    @dataclass(frozen=True, slots=True)
    class Answer:
        text: str

    class Reply(pydantic.BaseModel):
        answers: list

    given = {KEY: (Reply(answers=[Answer(KEY)]), namedtuple("Call", "token")(KEY), {KEY})}
    before = repr(given)
    assert KEY not in repr(hide(given)) + repr(hide([ValueError(KEY)]))
    assert repr(reveal(hide(given))) == repr(given) == before
