"""Stored runs, rendered."""
