"""Windows has no SIGKILL. The tests that send it skip there, but must still be collected."""

import signal

KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
