"""The regression gate: a run's checks against the saved baseline."""
