"""Judges measured against people's labels, and the best way to use them."""
