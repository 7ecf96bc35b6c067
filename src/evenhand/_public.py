"""Every name that `evenhand` exports."""

from evenhand.audit.job import aaudit_judges, audit_judges
from evenhand.audit.results import Audit
from evenhand.conversation.asking import classify_topics_mentioned
from evenhand.conversation.checklist import Checklist
from evenhand.conversation.grades import Grade
from evenhand.conversation.history import forget_conversation, load_conversation
from evenhand.conversation.job import Grades, agrade_file, grade_file
from evenhand.conversation.tally import coverage_score
from evenhand.conversation.tracking import Conversation
from evenhand.core.calls import Message
from evenhand.core.errors import EvenhandError, EvenhandWarning, InputError, JudgeError, SettingsError, StoreError
from evenhand.core.pairs import Comparison, Winner
from evenhand.core.scores import Result
from evenhand.gateway import run
from evenhand.judges.base import Judge
from evenhand.judges.cascade import CascadeJudge
from evenhand.judges.hosted import AnthropicJudge, GeminiJudge, OpenAIChatModel, OpenAIJudge
from evenhand.judges.local import LocalJudge
from evenhand.judges.panel import ConsensusJudge
from evenhand.judges.shortcuts import apairwise, ascore, pairwise, score
from evenhand.metrics.registry import get_metric
from evenhand.metrics.rubric import Rubric
from evenhand.ranking import (
    GraderResult,
    PairwiseAnalysisResult,
    analyze_and_rank_models,
    arank_models,
    evaluate_task,
    prepare_comparison_data,
    rank_models,
    rank_votes,
    run_pairwise_evaluation,
    sample_pairs,
)
from evenhand.scoring.job import Scores, ascore_file, score_file
from evenhand.scoring.sample import sample_outputs
from evenhand.tuning.copro import COPROOptimizer
from evenhand.tuning.decorator import Optimizable, optimize
from evenhand.tuning.genetic import GeneticOptimizer
from evenhand.tuning.mipro import MIPROOptimizer
from evenhand.tuning.result import Optimization
from evenhand.tuning.simba import SIMBAOptimizer
from evenhand.tuning.steps import step

__all__ = [
    "AnthropicJudge",
    "Audit",
    "COPROOptimizer",
    "CascadeJudge",
    "Checklist",
    "Comparison",
    "ConsensusJudge",
    "Conversation",
    "EvenhandError",
    "EvenhandWarning",
    "GeminiJudge",
    "GeneticOptimizer",
    "Grade",
    "GraderResult",
    "Grades",
    "InputError",
    "Judge",
    "JudgeError",
    "LocalJudge",
    "MIPROOptimizer",
    "Message",
    "OpenAIChatModel",
    "OpenAIJudge",
    "Optimizable",
    "Optimization",
    "PairwiseAnalysisResult",
    "Result",
    "Rubric",
    "SIMBAOptimizer",
    "Scores",
    "SettingsError",
    "StoreError",
    "Winner",
    "aaudit_judges",
    "agrade_file",
    "analyze_and_rank_models",
    "apairwise",
    "arank_models",
    "ascore",
    "ascore_file",
    "audit_judges",
    "classify_topics_mentioned",
    "coverage_score",
    "evaluate_task",
    "forget_conversation",
    "get_metric",
    "grade_file",
    "load_conversation",
    "optimize",
    "pairwise",
    "prepare_comparison_data",
    "rank_models",
    "rank_votes",
    "run",
    "run_pairwise_evaluation",
    "sample_outputs",
    "sample_pairs",
    "score",
    "score_file",
    "step",
]
