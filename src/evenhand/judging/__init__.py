"""Judging one case or pair: metrics, judges, checklists and their results."""
