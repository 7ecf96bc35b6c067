"""Metrics, which say how a case is scored: the code or the prompt, and how a reply becomes a score."""
