"""Frozen types, errors and protocols. No I/O."""
