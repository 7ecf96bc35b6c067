"""From rows to cases: the one loader that every job reads through."""
