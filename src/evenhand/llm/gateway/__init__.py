"""The one way to a model: cache, single flight, budget, retries and limits."""

from evenhand.llm.gateway.blocking import blocking
from evenhand.llm.gateway.current import current_run, run
from evenhand.llm.gateway.fanout import gather, stream, together
from evenhand.llm.gateway.model import Model
from evenhand.llm.gateway.runs import Run

__all__ = ["Model", "Run", "blocking", "current_run", "gather", "run", "stream", "together"]
