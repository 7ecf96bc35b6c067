"""Whether a dry run is still open. Its stand-ins look like passes, so nothing may be given one after that."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path


class DryRunLease:
    """The time for which a dry run gives stand-ins. Its child processes and the runs inside it hold it too.

    Another process sees it by an empty temporary file. If that cannot be made, the lease holds only in this process.
    """

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._ended = False
        self._file: Path | None = None
        with suppress(OSError):
            descriptor, name = tempfile.mkstemp(prefix="evenhand-dry-run-")
            os.close(descriptor)
            self._file = Path(name)

    @property
    def has_ended(self) -> bool:
        """Whether the dry run's block is over."""
        if self._pid == os.getpid():
            return self._ended
        return self._file is None or not self._file.exists()

    def end(self) -> None:
        """End it for every holder. Only the run that made it calls this."""
        self._ended = True
        if self._file is not None:
            with suppress(OSError):
                self._file.unlink()
