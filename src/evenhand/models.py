"""Models that write, as well as judge."""

from evenhand.judges.hosted import OpenAIChatModel

__all__ = ["OpenAIChatModel"]
