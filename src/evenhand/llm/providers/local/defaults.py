"""The small model that measured best for each kind of question."""

from evenhand.core.calls import Skill

ENTAILMENT_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
DEFAULT_MODELS: dict[Skill, str] = {
    "compare": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "support": ENTAILMENT_MODEL,
    "grade": "google/flan-t5-large",
    "topic": "google/flan-t5-large",
    "write": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}
LEANINGS = {ENTAILMENT_MODEL: 1.7}
"""Added to the log-odds of entailment. On WiCE's dev set this model is best cut at 0.3, and so that becomes 0.7."""
