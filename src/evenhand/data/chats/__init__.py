"""Conversations. `parsing.py` turns every vendor's and framework's messages into the types in `parts.py`."""
