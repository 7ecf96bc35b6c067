import random
import re
from collections import Counter

import optuna
import pytest

import evenhand
from benchmarks.optimizers.planted import (
    NOISY,
    TASKS,
    FakeModel,
    a_step_a_slot,
    examples,
    follower,
    one_step,
    race,
    sections,
    settings_in,
    two_steps,
)
from evenhand import COPROOptimizer, GeneticOptimizer, GEPAOptimizer, MIPROOptimizer, SIMBAOptimizer
from evenhand.core.calls import Reply, UnusableReply
from evenhand.jobs.optimize.demos import draw_demos
from evenhand.jobs.optimize.prompts import Demo
from evenhand.jobs.optimize.proposals import PURPOSE, proposal_text


@pytest.fixture(autouse=True)
def _uncached():
    with evenhand.run(cache_enabled=False):
        yield


def proposals(model, word=""):
    return [each for each in model.requests if each.purpose == PURPOSE and word in each.messages[-1].content]


def trials(model):
    return [each for each in model.requests if each.purpose != PURPOSE]


def numbered(model_answer):
    """A model whose proposals are all different, and are numbered in order."""
    count = iter(range(1, 10_000))
    return FakeModel(lambda request: f"v{next(count)}" if request.purpose == PURPOSE else model_answer(request))


async def as_told(output):
    return float(output)


@pytest.mark.simulation
@pytest.mark.parametrize("name", TASKS)
def test_it_solves_a_planted_task_more_often_than_random_search_with_as_many_calls(name):
    solved, by_chance = map(sum, zip(*(race(name, seed) for seed in range(8)), strict=True))
    assert solved >= by_chance + 3


def test_genetic_mutation_reads_the_judges_reasons_and_needs_no_references():
    async def picky(output, input):
        return 0, f"The judge disliked {input}."

    model = FakeModel(follower)
    one_step(GeneticOptimizer(3, 1), model, picky).optimize([f"item {number}" for number in range(8)])
    reasons = [reason for each in proposals(model) for reason in sections(each, "feedback")]
    assert len(reasons) == 6 and all("The judge disliked item" in reason for reason in reasons)


@pytest.mark.parametrize(("rate", "mutations"), [(0, range(1)), (0.5, range(8, 23)), (1, range(30, 31))])
def test_genetic_children_are_crossed_and_then_mutated_at_the_rate(rate, mutations):
    model = numbered(lambda request: "0.5")
    one_step(GeneticOptimizer(12, 4, rate), model, as_told).optimize(examples(0, 4))
    crossings = proposals(model, "combines")
    assert len(crossings) == 30 and all(len(set(sections(each, "instruction"))) == 2 for each in crossings)
    assert len(proposals(model, "Rewrite")) - 11 in mutations


def test_genetic_keeps_its_elite_breeds_from_the_fit_and_drops_the_weak_early():
    model = numbered(lambda request: {"v1": "0.9", "v2": "0.8"}.get(request.system, "0.1"))
    best = one_step(GeneticOptimizer(10, 4, 0), model, as_told).optimize(examples(0, 60), holdout=0.1)
    assert best.program.prompts["describe"].instruction == "v1"
    last_parents = Counter(text for each in proposals(model, "combines")[-8:] for text in sections(each, "instruction"))
    assert last_parents["v1"] + last_parents["v2"] >= 6  # Of 16. Chance would give them 3.
    runs = Counter(each.system for each in trials(model))
    assert runs["v1"] == 60 and sum(count == 6 for count in runs.values()) > len(runs) / 2


def test_genetic_is_the_cheapest_of_the_searches_with_no_limit():
    kinds = (GeneticOptimizer, COPROOptimizer, MIPROOptimizer, SIMBAOptimizer)
    calls = [one_step(kind(), FakeModel(follower)).estimate(examples(0, 100)).calls for kind in kinds]
    assert calls[0] < min(calls[1:])


def test_copro_shows_earlier_attempts_with_their_scores_from_worst_to_best():
    model = numbered(lambda request: {"v1": "0.6", "v2": "0.9", "v3": "0.3"}.get(request.system, "0.1"))
    one_step(COPROOptimizer(3, 2, max_demos=0), model, as_told).optimize(examples(0, 6))
    assert len(proposals(model)) == 6
    shown = re.findall(r"(\S+)\n</instruction>\nScore: (\S+)", proposals(model)[-1].messages[-1].content)
    assert shown == [("Describe.", "0.10"), ("v3", "0.30"), ("v1", "0.60"), ("v2", "0.90")]


def test_copro_changes_one_step_at_a_time():
    model = numbered(lambda request: request.system)
    seen = []

    async def better_each_time(output, trajectory):
        seen.append(tuple(each["output"] for each in trajectory))
        return sum(text in ("v2", "v3") for text in seen[-1]) / 2

    two_steps(COPROOptimizer(2, 1, max_demos=0), model, better_each_time).optimize(["only"])
    assert seen == [("Plan.", "Act."), ("v1", "Act."), ("v2", "Act."), ("v2", "v3"), ("v2", "v4")]


def copycat(request):
    """It knows only what a demo shows."""
    turns = [message.content for message in request.messages[1:]]
    known = {asked.split()[0]: answer for asked, answer in zip(turns[:-1:2], turns[1::2], strict=True)}
    return "Try harder." if request.purpose == PURPOSE else known.get(turns[-1].split()[0], "0")


def test_copro_selects_demos_from_its_examples_which_are_also_the_training_data():
    data = examples(5, 40)
    best = one_step(COPROOptimizer(6, 1, data, max_demos=6), FakeModel(copycat)).optimize()
    demos = best.program.prompts["describe"].demos
    assert best.improved and best.score == 1
    assert len(demos) == 6 and all({"input": each.input, "output": each.output} in data for each in demos)


def test_no_example_is_shown_its_own_answer():
    model = FakeModel(copycat)
    one_step(COPROOptimizer(3, 1), model).optimize(examples(0, 8))
    assert any(len(each.messages) > 2 for each in model.requests)
    assert all(each.messages[-1] not in each.messages[:-1] for each in model.requests)


def test_demos_cover_every_answer_before_one_is_repeated():
    pool = [{"step": Demo(f"input {n}", "common" if n > 2 else f"rare {n}", str(n))} for n in range(30)]
    assert len({each["step"].output for each in draw_demos(pool, 4, random.Random(0))}) == 4


def test_mipro_bootstraps_only_runs_that_passed_and_grounds_its_proposals():
    async def colours_pass(output, input):
        return input.startswith("colour")

    model = FakeModel(lambda request: "SUMMARY" if "have in common" in request.messages[-1].content else "Said.")
    two_steps(MIPROOptimizer(4, 6), model, colours_pass).optimize(examples(0, 24))
    demos = [each.messages[1].content for each in trials(model) if each.purpose == "plan" and len(each.messages) > 2]
    assert demos and all(demo.startswith("colour") for demo in demos)
    grounded = proposals(model, "Write a better instruction")
    assert len(grounded) == 6
    for each in grounded:
        assert "SUMMARY" in sections(each, "source")[0] and "act(plan)" in sections(each, "context")[0]
        assert sections(each, "example")


def test_mipro_uses_multivariate_tpe_with_a_warm_up_to_scale(monkeypatch):
    made = []

    class Watched(optuna.samplers.TPESampler):
        def __init__(self, **options):
            made.append(options)
            super().__init__(**options)

    monkeypatch.setattr(optuna.samplers, "TPESampler", Watched)
    data = [{"input": f"item {number}", "output": "123"} for number in range(2)]
    a_step_a_slot(MIPROOptimizer(num_trials=20), FakeModel(follower)).optimize(data)
    assert (made[0]["multivariate"], made[0]["n_startup_trials"]) == (True, 5)


def test_mipro_lets_only_a_full_evaluation_pick_the_winner():
    def answer(request):  # Every candidate is perfect on its first minibatch, and useless after it.
        seen[request.system] += 1
        return "0.5" if request.system == "Describe." else "1" if seen[request.system] <= 2 else "0"

    seen = Counter()
    program = one_step(MIPROOptimizer(5, 6, 0, 0, batch_size=2, full_evaluation_every=3), numbered(answer), as_told)
    best = program.optimize(examples(0, 20), holdout=0.2)
    assert best.program.prompts == program.prompts
    assert sum(count == 16 for count in seen.values()) == 2


def test_simba_puts_its_rules_in_the_step_at_fault():
    data = examples(1, 40)
    best = two_steps(SIMBAOptimizer(4, 6, batch_size=8, max_demos=0), FakeModel(follower)).optimize(data)
    assert best.improved and best.program.prompts["plan"].instruction == "Plan."
    right = {each["input"].split()[0]: each["output"] for each in data}
    assert settings_in(best.program.prompts["act"].instruction) == right


def test_simba_contrasts_the_best_and_worst_runs_of_the_example_with_the_widest_spread():
    def answer(request):
        low, high = {"wide": (0.1, 0.9), "narrow": (0.4, 0.5), "steady": (0.2, 0.2)}[request.messages[-1].content]
        return str(high if request.sample == 2 else low)

    model = numbered(answer)
    program = one_step(SIMBAOptimizer(1, 1, num_samples=3, max_demos=0), model, as_told)
    program.optimize(["narrow", "steady", "wide"], holdout=["steady"])
    [contrast] = proposals(model)
    assert sections(contrast, "example") == [f'describe got "wide" and answered "{score}"' for score in (0.9, 0.1)]
    assert {each.sample for each in trials(model) if each.temperature} == {1, 2, 3}


def test_simba_adds_a_good_run_as_a_demo_and_builds_on_its_pool():
    def answer(request):
        lucky = request.sample % 4 == 1
        return "1" if lucky else str(len(request.messages[1:-1]) / 10)  # Each demo adds 0.2.

    best = one_step(SIMBAOptimizer(4, 5, batch_size=4, max_demos=3), numbered(answer), as_told).optimize(
        examples(0, 30)
    )
    assert [demo.output for demo in best.program.prompts["describe"].demos] == ["1"] * 3


@pytest.mark.parametrize(
    ("text", "finish"),
    [
        ("<think>Hmm.</think>\nBe brief.", "stop"),
        ("```text\nBe brief.\n```", "stop"),
        ("<new_instruction>\nBe brief.\n</new_instruction>", "stop"),
        ('"Be brief."', "stop"),
        ("Sure! Here is a better one:\n\n```\nBe brief.\n```\n\nI hope that helps.", "stop"),
        ("Here is the new instruction:\n\nBe brief.", "stop"),
        ("Instruction:\nBe brief.", "stop"),
        ("**New instruction:**\nBe brief.", "stop"),
        ("It rambled.\n<instruction>Be brief.</instruction>\nThat should do.", "stop"),
    ],
)
def test_a_proposal_is_read_without_its_wrapping(text, finish):
    assert proposal_text(Reply(text, "model", finish=finish)) == "Be brief."


@pytest.mark.parametrize("text", ["", "Be brief. And also nev", "<think>Still. Thinking"])
def test_an_empty_or_unfinished_proposal_is_no_candidate(text):
    with pytest.raises(UnusableReply):
        proposal_text(Reply(text, "model", finish="length"))


@pytest.mark.parametrize(
    "text", ['Give the total in this form:\n```json\n{"total": 3}\n```\nRound it.', "Here are the labels:\nyes, no"]
)
def test_an_instruction_with_a_fence_or_a_list_of_its_own_stays_whole(text):
    assert proposal_text(Reply(text, "model")) == text


@pytest.mark.parametrize("name", NOISY)
def test_every_proposer_is_told_the_task_the_criteria_the_template_and_part_of_every_field(name):
    async def polite(output):
        """It rewards good manners."""
        return 0, "Too curt."

    model = FakeModel(lambda request: "Text.")

    @evenhand.optimize(NOISY[name](0), polite, model=model)
    async def answer(passages: list[str], question: str, notes: str) -> str:
        """Answer the guest."""
        return "Read: " + " / ".join(passages) + f" Asked: {question} Notes: {notes}"

    long = {"passages": ["Ferries sail. " * 200] * 3}
    answer.optimize(
        [{"input": long | {"question": f"Why {n}?", "notes": f"{n} " * 900}, "output": "Because."} for n in range(8)]
    )
    asked = [each.messages[-1].content for each in proposals(model) if "have in common" not in str(each.messages)]
    wanted = ["Answer the guest.", "good manners", "Read: {passages} Asked: {question} Notes: {notes}", "Ferries"]
    wanted += ['"question": "Why', 'A good answer is "Because."', "Too curt.", "rules and facts of the domain"]
    assert asked and all(words in text for words in wanted for text in asked)
    assert max(map(len, asked)) < 12_000


def test_a_proposer_is_told_a_checklists_items(server):
    checklist = evenhand.Checklist(
        [{"id": "hour", "description": "Gives the hour"}, {"id": "ads", "description": "Sells", "weight": -1}]
    )
    model = FakeModel(lambda request: "Text.")
    one_step(GEPAOptimizer(30), model, checklist).optimize(["a", "b", "c"])
    assert "Do: Gives the hour\nAvoid: Sells" in sections(proposals(model)[0], "criteria")[0]
