"""Checklists: their items and files, the check of a quote, and the tally of points."""
