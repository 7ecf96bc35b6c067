"""Scoring many outputs."""
