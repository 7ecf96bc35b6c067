"""The one way to a model, and the runs that calls belong to.

- A call goes through `model`, `asking` (the cache, and modes that send nothing) and `sending` (attempts, within
  `budget`, `throttle` and `caps`). `batches` fetches replies ahead of a job, and `estimate` counts a dry run's.
  A decision model's questions are first collected in `bundles`.
- A run is defined in `runs`, and opened by `opening`. `current` finds the run of a call, with `whole_process` for
  threads, `children` for child processes and `outer` for other programs.
- `loop`, `blocking` and `fanout` decide where and how many coroutines run.
"""

from evenhand.llm.gateway.blocking import blocking
from evenhand.llm.gateway.current import current_run
from evenhand.llm.gateway.fanout import gather, stream, together
from evenhand.llm.gateway.model import Model
from evenhand.llm.gateway.opening import run
from evenhand.llm.gateway.runs import Run

__all__ = ["Model", "Run", "blocking", "current_run", "gather", "run", "stream", "together"]
