import random
from itertools import permutations

import pandas
import pytest

import evenhand
from evenhand import EvenhandWarning, InputError, JudgeError, best_of
from evenhand.testing import ScriptedJudge
from harness.server import Say, agreeable

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def longer(question, first, second):
    return ValueError("Filtered.") if "!" in first + second else "A" if len(first) > len(second) else "B"


@pytest.mark.parametrize("count", [1, 2, 3, 7, 8, 33])
def test_the_best_wins_from_any_place_in_two_calls_a_rival(count):
    for seed in range(5):
        candidates = random.Random(seed).sample(["x" * size for size in range(1, count + 1)], count)
        judge = ScriptedJudge(winners=longer, cost=0.5)
        best = best_of("Say x.", iter(candidates), judge=judge)
        assert best.output == "x" * count == candidates[best.index] and best.ranking[0] == best.index
        assert sorted(best.ranking) == list(range(count))
        assert len(judge.calls) == 2 * (count - 1) == 2 * best.cost


def test_each_sdk_judges_and_the_pairs_are_on_record(any_judge, server):
    with evenhand.run() as run:
        best = best_of("Why?", ["No.", "Because it is so.", "Because."], any_judge, context="It is so.")
    assert (best.index, len(server.calls)) == (1, 4) and best.cost == pytest.approx(server.bill)
    assert all(call.section("context") == "It is so." for call in server.calls)
    assert len(evenhand.load_run(run.id).evaluations[0].cases) == 2


@pytest.mark.parametrize(
    "given", [["x", "xx", "the longest!"], ["", "x", "xx", "bad!", "worse!"], ["x", "xx", "!", "!"]]
)
def test_one_that_cannot_be_judged_neither_wins_nor_takes_a_good_one_with_it(given):
    for candidates in set(permutations(given)):
        best = best_of("Say x.", candidates, ScriptedJudge(winners=longer))
        assert best.output == "xx"
        assert best.unjudged == {index: "Filtered." for index, each in enumerate(candidates) if "!" in each}
        assert sorted([*best.ranking, *best.unjudged]) == list(range(len(given)))


def test_a_refused_candidate_is_announced_and_costs_few_more_calls(server):
    server.handler = lambda call: Say("", "refusal") if "poison" in call.user else agreeable(call)
    with pytest.warns(EvenhandWarning, match="set aside 1 candidate"):
        best = best_of("Go.", ["poison", *("x" * size for size in range(1, 16))], "gpt-4o-mini")
    assert (best.index, list(best.unjudged)) == (15, [0]) and "Unscored: 0." in str(best)
    assert len(server.calls) <= 2 * 14 + 2 * 4  # The others' matches, and one failed match in each round.


def test_blanks_copies_and_unreadable_candidates_cost_nothing():
    judge = ScriptedJudge(winners=longer)
    reply = {"role": "assistant", "content": "xx"}
    best = best_of("Say x.", [" ", None, reply, "x", "xx", b"xxx"], judge)
    assert best.output is reply and best.ranking == [2, 4, 3, 0] and list(best.unjudged) == [1, 5]
    assert len(judge.calls) == 2


def test_a_judge_that_follows_position_gives_a_tie_and_says_so():
    best = best_of("Go.", ["a", "b", "c", "d"], ScriptedJudge(winners="B"))
    assert (best.index, best.tied) == (0, [1, 2, 3]) and "tied with" in str(best)


def test_a_judge_that_is_down_picks_nothing_and_is_not_asked_every_pair():
    judge = ScriptedJudge(winners=ValueError("Down."))
    with pytest.raises(JudgeError, match="Down"):
        best_of("Go.", list(map(str, range(40))), judge)
    assert len(judge.calls) <= 3 * 40


@pytest.mark.parametrize(
    ("prompt", "candidates", "cause"),
    [("Go.", [], "from 1 to"), ("Go.", "ab", "a list"), ("Go.", ["", " "], "blank"), (b"Go.", ["a", "b"], "`input`")],
)
def test_bad_input_is_refused_before_any_call(prompt, candidates, cause, server):
    with pytest.raises(InputError, match=cause):
        best_of(prompt, candidates, "gpt-4o-mini")
    assert not server.calls


def fuller(question, first, second):
    if "?" in first + second:
        raise ValueError("Unreadable")
    if len(first) == len(second):
        return "tie"
    return "A" if len(first) > len(second) else "B"


def test_a_dictionarys_values_are_judged_and_named_by_their_keys():
    candidates = {"a very long name": "No.", "m2": "Yes, at nine.", "m3": "Yes, at five.", "m4": "", "m5": "?"}
    with pytest.warns(EvenhandWarning, match="set aside 1"):
        best = best_of("Open?", candidates, fuller)
    assert (best.index, best.output, best.tied, list(best.unjudged)) == ("m2", "Yes, at nine.", ["m3"], ["m5"])
    assert (best.ranking[0], best.ranking[-1]) == ("m2", "m4")
    assert best.conclusion.startswith("Candidate m2 came first of 4, tied with m3.")


def test_a_set_is_put_in_order_so_that_a_tie_always_goes_the_same_way():
    assert best_of("Open?", set("fedcba"), fuller).output == "a"


@pytest.mark.parametrize(
    "candidates",
    ["Yes.", {"role": "assistant", "content": "Yes."}, pandas.DataFrame({"m1": ["No."], "m2": ["Yes."]})],
    ids=["text", "message", "frame"],
)
def test_what_only_looks_like_several_candidates_is_refused(candidates):
    with pytest.raises(InputError, match="`candidates`"):
        best_of("Open?", candidates, fuller)


def test_the_result_is_neither_true_nor_false():
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(best_of("Open?", ["No.", "Yes."], fuller))
