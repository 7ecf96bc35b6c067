"""Judges, which answer a metric or compare a pair: one model, a function, a panel, a cascade or an aligned judge."""
