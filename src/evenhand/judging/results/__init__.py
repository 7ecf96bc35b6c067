"""Verdicts and evaluations: typed, frozen, and able to describe themselves."""
