"""The one way to a model: cache, single flight, budget, retries and limits."""

from evenhand.gateway.blocking import blocking
from evenhand.gateway.current import current_run, run
from evenhand.gateway.fanout import gather, stream, together
from evenhand.gateway.model import Model
from evenhand.gateway.runs import Run

__all__ = ["Model", "Run", "blocking", "current_run", "gather", "run", "stream", "together"]
