"""Models that write, as well as judge."""

from evenhand.judging.judges.model import OpenAIChatModel

__all__ = ["OpenAIChatModel"]
