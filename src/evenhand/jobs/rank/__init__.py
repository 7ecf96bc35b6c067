"""Ranks models from pairwise comparisons, and says how sure the ranking is."""
