"""Which model is best, and how sure that is."""
