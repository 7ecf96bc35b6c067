"""The public functions as `pickle`, `help` and `inspect` see them."""

import inspect
import pickle
import pydoc
from typing import TypedDict, Unpack

import pytest

import evenhand
from evenhand.core.settings import Settings
from evenhand.core.signatures import spell_out_options
from evenhand.data.files import ReadOptions

FUNCTIONS = [name for name in evenhand.__all__ if inspect.isfunction(getattr(evenhand, name))]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_has_its_own_name_pickles_and_hides_no_typed_option(name):
    function = getattr(evenhand, name)
    assert function.__name__ == name
    assert pickle.loads(pickle.dumps(function)) is function
    assert "Unpack" not in str(inspect.signature(function))


def test_a_blocking_method_pickles_as_itself_and_not_as_its_async_twin():
    judge = evenhand.OpenAIJudge("gpt-4o")
    assert pickle.loads(pickle.dumps(judge.score))("exact_match", "Yes", expected="Yes").passed
    assert pickle.loads(pickle.dumps(evenhand.Conversation.restore)) is evenhand.Conversation.restore


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("score_file", ReadOptions.__annotations__),
        ("ascore_file", ReadOptions.__annotations__),
        ("rank_votes", ReadOptions.__annotations__),
        ("run", Settings.model_fields),
    ],
)
def test_help_lists_and_describes_the_options(name, options):
    function = getattr(evenhand, name)
    shown = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert shown.splitlines()[2].removeprefix("async ").startswith(f"{name}(")
    options = [name for name in options if not name.startswith("_")]
    assert set(options) <= set(inspect.signature(function).parameters)
    assert [shown.count(f"\n        {option}: ") for option in options] == [1] * len(options)


class Brewing(TypedDict, total=False):
    minutes: int
    """How long to
    leave it."""
    milk: bool


def test_the_entries_take_the_place_of_the_one_for_all_options():
    def brew(tea: str, **options: Unpack[Brewing]):
        """Make tea.

        Args:
            tea: Which.
            **options: See the class,
                which lists them.

        Returns:
            A cup.
        """

    spell_out_options(brew)
    assert list(inspect.signature(brew).parameters) == ["tea", "minutes", "milk"]
    assert brew.__doc__ == (
        "Make tea.\n\nArgs:\n    tea: Which.\n    minutes: How long to leave it.\n    milk: See `Brewing`.\n\n"
        "Returns:\n    A cup."
    )
