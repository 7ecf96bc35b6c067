"""Which model is best, and how sure that is."""

from evenhand.ranking.judged import GraderResult
from evenhand.ranking.labels import sample_pairs
from evenhand.ranking.result import PairwiseAnalysisResult
from evenhand.ranking.votes import rank_votes

__all__ = ["GraderResult", "PairwiseAnalysisResult", "rank_votes", "sample_pairs"]
