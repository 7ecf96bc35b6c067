import pytest

from evenhand import SettingsError
from evenhand.core.calls import PriceListing, Tokens
from evenhand.core.settings import load_settings
from evenhand.llm.prices import listed_price

TABLE = "[tool.evenhand]\nbudget = 1\n[tool.evenhand.profiles.ci]\nbudget = 2\n"


def test_each_source_overrides_the_one_below(project, monkeypatch):
    assert load_settings().budget is None
    (project / "pyproject.toml").write_text(TABLE)
    assert load_settings().budget == 1
    monkeypatch.setenv("EVENHAND_PROFILE", "ci")
    assert load_settings().budget == 2
    monkeypatch.setenv("EVENHAND_BUDGET", "3")
    assert load_settings().budget == 3
    assert load_settings(budget=0).budget == 0


def test_folders_are_beside_the_nearest_pyproject(project, monkeypatch):
    (project / "pyproject.toml").write_text(TABLE)
    (project / "deep").mkdir()
    monkeypatch.chdir(project / "deep")
    assert load_settings().cache_dir == project / ".evenhand/cache"


@pytest.mark.parametrize(
    ("text", "variables", "cause"),
    [
        (TABLE, {"EVENHAND_PROFILE": "cii"}, "Unknown profile 'cii'. Did you mean 'ci'"),
        (TABLE, {"EVENHAND_BUDGT": "1"}, "Did you mean EVENHAND_BUDGET"),
        (TABLE, {"EVENHAND_BUDGET": "nan"}, "budget"),
        (TABLE + "budgt = 1", {}, r"profiles.ci.*Did you mean 'budget'"),
        ("[tool.evenhand]\nbudget = -1", {}, "pyproject.toml.*budget"),
        ("[tool.evenhand]\ncache_ttl = 'soon'", {}, "not a duration"),
        ("[tool.evenhand]\nthreshold = 70", {}, "threshold"),
        ("[tool.evenhand", {}, "cannot be read"),
        ("[tool.evenhand.judges.x]\nmodel = 'm'\napi_key = 'sk-secret'", {}, "Name its variable with api_key_env"),
    ],
)
def test_a_mistake_is_an_error_that_names_it(project, monkeypatch, text, variables, cause):
    (project / "pyproject.toml").write_text(text)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SettingsError, match=cause) as caught:
        load_settings()
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("size", [1000, 200_000, 200_001, 900_000])
@pytest.mark.parametrize(
    ("vendor", "model"), [("anthropic", "claude-sonnet-4-5"), ("openai", "gpt-6-luna"), ("openai", "gpt-4o")]
)
def test_flattened_prices_agree_with_the_library_in_every_tier(vendor, model, size):
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=size, output_tokens=70, cache_read_tokens=300, cache_write_tokens=200)
    price = listed_price(model, PriceListing(vendor, "http://127.0.0.1"))
    cost = price.of(Tokens(size, 70, 300, 200))
    assert cost == pytest.approx(float(calc_price(usage, model, provider_id=vendor).total_price))
    assert cost <= price.at_most(Tokens(size, 70))
