"""Calling language models: the gateway that every call goes through, the providers behind it, and their prices."""
