"""Prompts and the parsing of replies. Nothing here calls a model."""
