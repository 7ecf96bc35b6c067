"""The two methods of grading a conversation: a call for each of its turns, or one for its whole transcript."""

from typing import Literal

GradingMethod = Literal["per_turn", "single_prompt"]
METHODS = ("per_turn", "single_prompt")
