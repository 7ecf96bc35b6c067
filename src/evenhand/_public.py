"""Every name that `evenhand` exports."""

from evenhand.core.calls import Message
from evenhand.core.errors import EvenhandError, EvenhandWarning, InputError, JudgeError, SettingsError, StoreError
from evenhand.core.pairs import Comparison, Winner
from evenhand.core.scores import Result
from evenhand.gateway import run
from evenhand.judges.base import Judge
from evenhand.judges.hosted import AnthropicJudge, GeminiJudge, OpenAIChatModel, OpenAIJudge
from evenhand.judges.local import LocalJudge
from evenhand.judges.panel import ConsensusJudge
from evenhand.judges.shortcuts import apairwise, ascore, pairwise, score
from evenhand.metrics.registry import get_metric
from evenhand.metrics.rubric import Rubric
from evenhand.scoring.job import Scores, ascore_file, score_file

__all__ = [
    "AnthropicJudge",
    "Comparison",
    "ConsensusJudge",
    "EvenhandError",
    "EvenhandWarning",
    "GeminiJudge",
    "InputError",
    "Judge",
    "JudgeError",
    "LocalJudge",
    "Message",
    "OpenAIChatModel",
    "OpenAIJudge",
    "Result",
    "Rubric",
    "Scores",
    "SettingsError",
    "StoreError",
    "Winner",
    "apairwise",
    "ascore",
    "ascore_file",
    "get_metric",
    "pairwise",
    "run",
    "score",
    "score_file",
]
