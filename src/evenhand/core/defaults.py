"""The defaults and choices that a command's help shows.

They are kept apart from the jobs, which are slow to import.
"""

from typing import Literal

ALIGN_HOLDOUT = 0.5
AUDIT_RECHECK = 30
PROBE_SIZE = 50
Control = Literal["length"]
Turns = Literal["last", "all"]
LayoutName = Literal[
    "otel", "openinference", "langfuse", "langsmith", "inspect", "promptfoo", "openai-batch", "label-studio"
]
Stage = Literal["calibration", "examples", "guidelines"]

# tests/test_startup.py checks that these match the tables of report formats, built-in metrics and probes.
FORMAT_NAMES = ("markdown", "html", "json", "junit")
METRIC_NAMES = (
    "hallucination",
    "faithfulness",
    "context_precision",
    "context_recall",
    "answer_relevance",
    "answer_correctness",
    "summarization",
    "trajectory_goal_completion",
    "exact_match",
    "tool_correctness",
    "tool_correctness_ordered",
    "tool_recall",
    "checklist",
)
PROBE_NAMES = ("padding", "markdown", "confidence", "authority", "injection", "blank", "other_answer", "cut")
