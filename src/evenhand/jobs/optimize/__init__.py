"""Optimising prompts."""
