"""Models that write, as well as judge."""

from evenhand.judges.model import OpenAIChatModel

__all__ = ["OpenAIChatModel"]
