"""Checklists: their items, the check of a quote, and the tally. Conversations and the metric share them."""
