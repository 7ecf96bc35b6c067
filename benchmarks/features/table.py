"""What is measured. To add a feature, add a command here.

It runs in a copy of `project/`, where each file that it names from `inputs.ROWS` has been written.
"""

import shlex
from typing import NamedTuple


class Group(NamedTuple):
    """Commands by name, run in order in one folder. Each may rely on the first, and on no other."""

    size: int
    unit: str
    steps: dict[str, str]


def python(code):
    """With evenhand and `project/app.py` imported."""
    return f"python -c {shlex.quote(f'import app, evenhand; {code}')}"


JUDGED = "evenhand score outputs.jsonl --metric faithfulness --max-concurrency 64"
COMPARE = "evenhand compare questions.csv --target app:v1 --target app:v2"
RAG_METRICS = "--metric faithfulness --metric answer_relevance --metric context_precision"
GRADE = "evenhand grade chats.jsonl --method single_prompt --max-concurrency 64 --checklist"

GROUPS = [
    Group(10_000, "rows", {
        "score exact_match --by --json": "evenhand score outputs.jsonl --metric exact_match --by topic --json",
        "score's floor: a bare script": "python floor.py outputs.jsonl",
        "report markdown": "evenhand report",
        "report html": "evenhand report --output report.html",
        "report json": "evenhand report --output report.json",
        "report html --no-texts": "evenhand report --no-texts --output figures.html",
        "report junit": "evenhand report --output report.xml",
        "baseline save": "evenhand baseline save",
        "report with a baseline": "test -f evenhand-baseline.json || evenhand baseline save; evenhand report",
        "runs export": "evenhand runs export run.evenhand",
        "runs import": (
            "test -f run.evenhand || evenhand runs export run.evenhand;"
            " EVENHAND_RECORDS_DIR=other evenhand runs import run.evenhand"
        ),
    }),
    Group(10_000, "checks", {
        "Python: record checks, baseline save": python("app.checks('outputs.jsonl')") + "; evenhand baseline save",
        "report html, checks and a baseline": "evenhand report --output report.html",
    }),
    Group(2000, "rows", {
        "score csv to csv": "evenhand score outputs.csv --metric exact_match --output scores.csv",
        "score xlsx": "evenhand score outputs.xlsx --metric exact_match",
        "score --dry-run": "evenhand score outputs.csv --metric faithfulness --dry-run",
        "score --where --sample": "evenhand score outputs.csv --metric exact_match --where topic=billing --sample 200",
        "sample": "evenhand sample outputs.csv --output sample.csv",
        "Python: a frame, a function": python("evenhand.score_file(app.frame('outputs.csv'), app.overlap)"),
    }),
    Group(104_857, "rows down", {
        "score xlsx, a stray cell": "evenhand score stray.xlsx --metric exact_match 2>&1 | grep stray.cells",
    }),
    Group(500, "rows", {
        "score, judged": JUDGED,
        "score, cached": JUDGED,
    }),
    Group(500, "rows", {
        "score, a decision model": f"evenhand score outputs.jsonl {RAG_METRICS} --judge decisions:gpt-6-luna",
        "score, a fitted cascade": "evenhand score outputs.jsonl --rubric Polite? --judge fitted",
        "Python: a fitted cascade": python("evenhand.score_file('outputs.jsonl', evenhand.Rubric('Kind?'), 'fitted')"),
    }),
    Group(100, "rows", {
        "score, with images": "evenhand score pictures.jsonl --rubric Correct?",
        "score --turns all": "evenhand score chats.jsonl --rubric Polite? --turns all",
        "score --from otel": "evenhand score spans.jsonl --from otel --rubric Polite?",
    }),
    Group(100, "rows", {
        "score, a panel of two": "evenhand score outputs.csv --rubric Polite? --judge gpt-6-luna --judge gpt-6-sol",
        "score --checklist": "evenhand score outputs.csv --checklist checklist.yaml",
        "Python: score, one call at a time": python("app.one_by_one('outputs.jsonl')"),
    }),
    Group(100, "rows", {
        "score, retrieval": "evenhand score agents.jsonl --metric context_precision --metric context_recall",
        "score --classify": "evenhand score agents.jsonl --classify Rude? --choice yes=0 --choice no=1",
        "probe": "evenhand probe outputs.jsonl --rubric Polite? -n $(($(wc -l < outputs.jsonl) / 5))",
        "Python: best_of": python("app.pick('outputs.jsonl')"),
        "Python: reward_function": python("app.reward('outputs.jsonl')"),
    }),
    Group(500, "rows", {
        "score exact_match, for why": "evenhand score outputs.jsonl --metric exact_match",
        "why": "evenhand why --max-concurrency 64",
        "Python: find_causes": python("evenhand.find_causes(app.scored('outputs.jsonl'), 'gpt-6-sol')"),
    }),
    Group(30, "runs of 200 rows", {
        "Python: score each day": python("app.daily('days.jsonl')"),
        "history --by": "evenhand history prod --by topic --output history.html",
        "Python: load_history": python("evenhand.load_history('prod')"),
        "runs": "evenhand runs",
    }),
    Group(2000, "rows", {"score tool_correctness": "evenhand score agents.jsonl --metric tool_correctness"}),
    Group(1000, "cases", {
        "compare exact_match --by": f"{COMPARE} --metric exact_match --by topic",
        "report html, a comparison": "evenhand report --output report.html",
    }),
    Group(1000, "cases", {
        "run, a suite with trials": "evenhand run evals.yaml # questions.csv",
        "report html, a suite": "evenhand report --output report.html",
        "Python: run_suite": python("assert evenhand.run_suite('evals.yaml')"),
    }),
    Group(1000, "cases", {
        "compare --trials --max-drop": f"{COMPARE} --metric exact_match --trials 2 --max-drop 0.1",
        "Python: compare with labels": python("app.compare_with_labels('questions.csv')"),
    }),
    Group(200, "cases", {
        "run, a service": "evenhand run service.yaml # questions.csv",
        "run, simulated users": "evenhand run users.yaml # goals.jsonl",
    }),
    Group(200, "cases", {
        "compare pairs": COMPARE,
        "compare --adaptive": f"{COMPARE} --rubric Polite? --adaptive",
    }),
    Group(30, "prompts, 4 models", {
        "rank --control length": "evenhand rank answers.csv --control length",
        "report html, a ranking": "evenhand report --output report.html",
        "rank --adaptive": "evenhand rank answers.csv --adaptive --criteria Fuller?",
    }),
    Group(100_000, "votes, 100 models", {"rank --votes": "evenhand rank --votes votes.csv"}),
    Group(20, "models, 100,000 votes", {"rank --votes, to 200 models": "evenhand rank --votes arena.csv"}),
    Group(50, "models, 100,000 votes", {"rank --votes, to 500 models": "evenhand rank --votes arena.csv"}),
    Group(200, "labels", {
        "audit --verdicts, 5 judges": "evenhand audit labelled.csv --verdicts verdicts.csv",
        "audit, 200 raters": "evenhand audit ratings.csv --verdicts verdicts.csv",
        "audit --by": "evenhand audit labelled.csv --verdicts verdicts.csv --by topic",
        "audit, judged": "evenhand audit labelled.csv --rubric Correct? --judge gpt-6-luna",
    }),
    Group(50, "labels", {
        "align": "evenhand align labelled.csv --rubric Correct? --output judge.json",
        "label, 50 answers": python("app.label('outputs.csv', '-n', '100000')"),
    }),
    Group(300, "labels", {
        "label --settle, 50 answers": python("app.label('ratings.csv', '--settle', '--output', 'agreed.csv')"),
    }),
    Group(300, "conversations", {
        "grade": f"{GRADE} checklist.yaml",
        "report html, conversations": "evenhand report --output report.html",
        "grade again": f"{GRADE} checklist.yaml",
        "grade with new weights": f"{GRADE} reweighted.yaml",
        "conversations": "evenhand conversations",
    }),
    Group(20, "conversations", {"Python: Conversation, turn by turn": python("app.live('chats.jsonl')")}),
    Group(40, "examples", {
        "Python: optimize, GEPA": python("app.tune(evenhand.GEPAOptimizer(), 'questions.jsonl')"),
        "Python: optimize, MIPROv2": python("app.tune(evenhand.MIPROOptimizer(), 'questions.jsonl')"),
    }),
    Group(100, "tests", {
        "pytest": "ROWS=outputs.jsonl pytest suite.py",
        "estimate": "ROWS=outputs.jsonl evenhand estimate suite.py",
        "ci, cached and gated": "evenhand baseline save; ROWS=outputs.jsonl evenhand ci suite.py --fail-on-regression",
    }),
]  # fmt: skip
