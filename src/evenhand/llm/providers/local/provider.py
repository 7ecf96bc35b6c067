"""The provider through which the gateway calls a local model."""

import asyncio
import hashlib
from dataclasses import replace
from pathlib import Path

from evenhand.core.calls import Provider, Reply, Request
from evenhand.core.errors import SettingsError, require_extra
from evenhand.core.model_options import ModelOptions
from evenhand.llm.providers.local.worker import WORKER, Checkpoint


class LocalProvider(Provider):
    """A causal model, a seq2seq model or a classifier that runs in this process, named by a hub id or a folder.

    Nothing is imported or loaded before the first request.
    """

    vendor = "local"
    hosted = False
    accepts = frozenset({"device", "dtype", "max_output_tokens"})

    def __init__(self, model: str, options: ModelOptions = Provider.options) -> None:
        super().__init__(model, options.model_copy(update={"max_output_tokens": options.max_output_tokens or 256}))
        folder = Path(model).expanduser()
        self._is_folder = bool(model) and folder.is_dir()
        source = str(folder.resolve()) if self._is_folder else model
        version = _fingerprint(folder) if self._is_folder else ""
        self._checkpoint = Checkpoint(source=source, version=version, device=options.device, dtype=options.dtype)
        origin = "folder" if self._is_folder else "hub"
        self.endpoint = "/".join(part for part in (origin, version, options.dtype) if part)

    @property
    def cases_in_flight(self) -> int:
        return WORKER.cases_in_flight(self._checkpoint)

    def check(self) -> None:
        """Raise `SettingsError` if torch or transformers is missing, or if the model is a path to no folder."""
        require_extra("local", "torch", "transformers")
        if not self._is_folder and (self.model.startswith((".", "~")) or Path(self.model).is_absolute()):
            raise SettingsError(f"There is no model folder at {self.model}.")

    async def send(self, request: Request) -> Reply:
        """Queue a request for the worker's thread, and wait for its reply."""
        reply = await asyncio.wrap_future(WORKER.submit(self._checkpoint, request))
        return replace(reply, model=WORKER.snapshot(self._checkpoint) or reply.model)

    def is_current(self, reply: Reply) -> bool | None:
        """A hub's revision is in the reply and not in its key, as it is not known before the first download."""
        snapshot = WORKER.snapshot(self._checkpoint)
        return None if snapshot is None else reply.model == snapshot


def _fingerprint(folder: Path) -> str:
    """Return a hash that changes when a file is rewritten, so retrained weights never get the old ones' replies."""
    files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]
