"""The programs whose prompts were saved, and a job for each kind of request in the cache.

Each job takes a model and returns plain data. `answers.json` has what each returned when it filled the cache.
"""

import asyncio
import json
from typing import Literal

import evenhand
from evenhand import Checklist, Classifier, Message, ModelTarget, Rubric, optimize, step, tool

ANSWER = "Sorry, it comes on Friday. Café ☕ <output>"
CASE = {"input": "Where is it?", "context": ["It comes on Friday.", "We sell hats."], "expected": "On Friday."}
STEPS = [
    {"role": "user", "content": "Book seat 4."},
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "book", "arguments": '{"seat": 4}'}}]},
    {"role": "tool", "tool_call_id": "1", "content": "Booked.\nPay at the door."},
    {"role": "assistant", "content": "Seat 4 is yours."},
]
TALK = [
    {"role": "user", "content": "It comes on Friday."},
    {"role": "assistant", "content": "Sure?"},
    {"role": "user", "content": "No, sorry, I misread."},
]
CORRECT = Rubric("Is it correct?")


@step(max_tokens=200)
def look_up(ticket: str, notes: list[str], order: dict) -> str:
    """Say what the ticket is about."""
    return f"{ticket} ({'; '.join(notes)}) {json.dumps(order)}"


@step
def choose(about: str) -> Literal["billing", "shipping"]:
    """Name the desk."""
    return about.upper()


def brief(output):
    return len(output) < 20


@optimize(optimizer=evenhand.COPROOptimizer(breadth=2, depth=1), metric=["exact_match", brief], steps=[look_up, choose])
def route(ticket: str) -> str:
    return choose(look_up(ticket, ["New", ticket.lower()], {"code": ticket.upper()}))


def verdict(result):
    assert result.error is None, result.error
    return [result.score, result.reason]


def scoring(metric, output=ANSWER, **case):
    return lambda model: verdict(evenhand.score(metric, output, judge=model, **case))


def pairs(model):
    rows = [CASE | {"system": "Be kind.", "model": name, "output": text} for name, text in (("a", ANSWER), ("b", "No."))]
    ranking = evenhand.rank_models(rows, model, criteria="Kind first")
    return [evenhand.pairwise("Where is it?", ANSWER, "Soon.", judge=model), ranking.coverage, ranking.win_rates]


def conversation(method):
    def grade(model):
        rows = [{"id": "talk", "messages": TALK}]
        (found,) = evenhand.grade_file(rows, Checklist.load("checklist.yaml"), model, method=method)
        return [found.total, found.covered, found.flagged]

    return grade


def topics(model):
    topics = [{"id": "friday", "description": "Gives a day"}]
    return sorted(asyncio.run(evenhand.classify_topics_mentioned(ANSWER, topics, judge=model)))


def target(model):
    rows = [CASE | {"system": "Be kind."}]
    scores = evenhand.score_file(rows, "exact_match", targets={"terse": ModelTarget(model, system="Be terse.")})
    return [[each.case.output, each.result.score] for each in scores.cases]


def generate(model):
    kinds = {"openai": evenhand.OpenAIJudge, "anthropic": evenhand.AnthropicJudge, "gemini": evenhand.GeminiJudge}
    vendor, name = model.split(":")
    writer = kinds[vendor](name)
    talk = [Message("system", "Be terse."), Message("user", "Name a hat.")]
    return [writer.generate("Name a hat."), writer.generate(talk, max_tokens=50, sample=1)]


def steps(model):
    @optimize(optimizer=evenhand.GEPAOptimizer(), metric="exact_match", model=model)
    def desk(ticket: str, notes: list[str]) -> Literal["billing", "shipping"]:
        """Name the desk."""

    @optimize(optimizer=evenhand.GEPAOptimizer(), metric="exact_match", model=model, max_tokens=5)
    def ramble(topic: str) -> str:
        return f"Ramble about {topic}"

    return [desk("Parcel 1", ["New", "Late"]), ramble("hats")]


def search(optimizer):
    def run(model):
        @tool
        def stock(ticket: str) -> int:
            return len(ticket)

        @step(model=model)
        def desk(ticket: str, stock: int) -> str:
            """Name the desk."""

        @optimize(optimizer=optimizer, metric="exact_match", model=model, steps=[desk])
        def sort(ticket: str) -> str:
            return desk(ticket, stock(ticket))

        rows = [{"input": f"Parcel {n}", "output": "shipping"} for n in range(3)]
        best = sort.optimize(rows[:2], holdout=rows[2:], quiet=True)
        return [best.coverage, best.baseline_score, best.score, best.program.prompts["desk"].instruction]

    return run


def aligned_scores(_):
    return verdict(evenhand.score(CORRECT, ANSWER, input="Where is it?", judge="judge-scores.json"))


def aligned_scale(_):
    return verdict(evenhand.score("answer_relevance", ANSWER, input="Where is it?", judge="judge-scale.json"))


def aligned_pairs(_):
    return evenhand.pairwise("Where is it?", ANSWER, "Soon.", judge="judge-pairs.json")


def aligning(model):
    rows = [
        {"input": f"Order {n}?", "output": ("Friday.", "A refund.")[n % 2], "label": ("yes", "no")[n % 2], "note": "Policy"}
        for n in range(20)
    ]
    result = evenhand.align_judge(rows, model, metric=CORRECT, quiet=True)
    return [result.coverage, result.before, result.after, result.learnt.guidelines]


def options(_):
    own = {"base_url": "https://models.invalid/v1", "headers": {"X-Team": "north"}, "extra_body": {"top_k": 3}}
    judges = [
        evenhand.OpenAIJudge("house", temperature=0.5, **own),
        evenhand.OpenAIJudge("gpt-6-luna", reasoning_effort="low", service_tier="flex"),
        evenhand.AnthropicJudge("claude-sonnet-5-6", reasoning_effort="low"),
        evenhand.GeminiJudge("gemini-2.5-flash", temperature=0.5),
    ]
    return [verdict(judge.score(CORRECT, ANSWER)) for judge in judges]


FOR_EACH_SDK = {
    "hallucination": scoring("hallucination"),
    "hallucination-context": scoring("hallucination", **CASE),
    "no-claims": scoring("hallucination", "Hello there!"),
    "faithfulness": scoring("faithfulness", **CASE),
    "context_precision": scoring("context_precision", **CASE),
    "context_recall": scoring("context_recall", **CASE),
    "answer_relevance": scoring("answer_relevance", **CASE),
    "answer_correctness": scoring("answer_correctness", **CASE),
    "summarization": scoring("summarization", **CASE),
    "summarization-alone": scoring("summarization"),
    "trajectory_goal_completion": scoring("trajectory_goal_completion", "Seat 4 is yours.", trajectory=STEPS),
    "rubric": scoring(CORRECT, repeats=2, **CASE),
    "rubric-levels": scoring(
        Rubric("How polite?", levels={1: "Rude", 3: "Warm"}, examples=[{"output": "No.", "score": 1}], shows=["policy"]),
        metadata={"policy": "Promise no dates."},
    ),
    "classifier": scoring(Classifier("Which desk?", choices=["billing", "shipping"]), expected="shipping"),
    "classifier-scores": scoring(Classifier("Is it kind?", choices={"yes": 1, "no": 0})),
    "checklist": lambda model: scoring(Checklist.load("checklist.yaml"), **CASE)(model),
    "checklist-of-a-row": scoring("checklist", metadata={"criteria": ["Gives a day"]}),
    "checklist-asked-again": lambda model: scoring(Checklist.load("checklist.yaml"), "Misquoted Friday")(model),
    "pairs": pairs,
    "conversation-per_turn": conversation("per_turn"),
    "conversation-single_prompt": conversation("single_prompt"),
    "topics": topics,
    "target": target,
    "generate": generate,
    "steps": steps,
}
OPENAI, ANTHROPIC, GEMINI = MODELS = ["openai:gpt-4o-mini", "anthropic:claude-haiku-4-5", "gemini:gemini-2.5-flash"]
JOBS = {f"{name} {model.split(':')[0]}": (job, model) for name, job in FOR_EACH_SDK.items() for model in MODELS} | {
    "aligned scores": (aligned_scores, None),
    "aligned scale": (aligned_scale, None),
    "aligned pairs": (aligned_pairs, None),
    "aligning": (aligning, OPENAI),
    "options": (options, None),
    "search GEPA": (search(evenhand.GEPAOptimizer(batch_size=2)), OPENAI),
    "search Genetic": (search(evenhand.GeneticOptimizer(3, 2, elites=1, tournament_size=2)), ANTHROPIC),
    "search COPRO": (search(evenhand.COPROOptimizer(breadth=2, depth=1)), GEMINI),
    "search SIMBA": (search(evenhand.SIMBAOptimizer(2, 1, batch_size=2, num_samples=2)), OPENAI),
    "search MIPRO": (search(evenhand.MIPROOptimizer(num_candidates=2, num_trials=24)), ANTHROPIC),
}
