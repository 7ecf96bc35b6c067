"""Suites: a file of targets, cases and their expectations, as a front door to `score`, `compare` and the gate."""
