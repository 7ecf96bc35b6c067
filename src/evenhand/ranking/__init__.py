"""Which model is best, and how sure that is."""

from evenhand.ranking.judged import GraderResult
from evenhand.ranking.labels import sample_pairs
from evenhand.ranking.pipeline import (
    analyze_and_rank_models,
    evaluate_task,
    prepare_comparison_data,
    run_pairwise_evaluation,
)
from evenhand.ranking.result import PairwiseAnalysisResult
from evenhand.ranking.tournament import arank_models, rank_models
from evenhand.ranking.votes import rank_votes

__all__ = [
    "GraderResult",
    "PairwiseAnalysisResult",
    "analyze_and_rank_models",
    "arank_models",
    "evaluate_task",
    "prepare_comparison_data",
    "rank_models",
    "rank_votes",
    "run_pairwise_evaluation",
    "sample_pairs",
]
