"""Fitting a cascade that has an `agreement` to the rows of a job. `score` and `compare` share it."""
