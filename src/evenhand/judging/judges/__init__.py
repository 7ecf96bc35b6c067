"""Scoring and comparing: one model, a panel, a cascade, or a judge from its name."""
