"""Grading conversations from recorded facts."""
