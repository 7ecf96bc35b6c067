"""Where a host, such as pytest, offers the run that calls should join.

It imports nothing, so the plugin can make its offer in every pytest run and pay only when a test judges.
"""

from collections.abc import Callable
from typing import Any

run_openers: list[Callable[[], Any]] = []
