"""Judging one case or one pair: metrics, judges, checklists and their results."""
