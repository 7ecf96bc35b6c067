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
ENTAILMENT_BIASES = {ENTAILMENT_MODEL: 1.7}
"""What is added to a model's log-odds of entailment.

On WiCE's dev set this model's best threshold is a probability of 0.3, which the bias moves to 0.7.
"""
