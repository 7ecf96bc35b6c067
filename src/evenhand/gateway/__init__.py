"""The one way to a model: cache, single flight, budget, retries and limits."""

from evenhand.gateway.asking import admit, ask
from evenhand.gateway.blocking import blocking
from evenhand.gateway.current import current_run, run
from evenhand.gateway.fanout import gather, stream, together
from evenhand.gateway.runs import Run

__all__ = ["Run", "admit", "ask", "blocking", "current_run", "gather", "run", "stream", "together"]
