"""The requests that a dry run met, kept on disk because a batch may have hundreds of thousands."""

import os
import pickle
import tempfile

from evenhand.core.calls import Request
from evenhand.llm.providers.hosted import HostedProvider


class PlannedRequests:
    """A temporary file of requests, with an index by provider and key."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._providers: dict[str, HostedProvider] = {}
        self.keys: dict[HostedProvider, dict[str, int]] = {}
        """For each provider, the keys of its requests, and the offset of each in the file."""

    def add(self, provider: HostedProvider, key: str, request: Request) -> None:
        """Keep a request. Providers that would give the same replies are listed as one, and so share a batch."""
        provider = self._providers.setdefault(f"{provider.identity} {provider.options.max_output_tokens}", provider)
        self.keys.setdefault(provider, {})[key] = self._file.seek(0, os.SEEK_END)
        pickle.dump(request, self._file)

    def read(self, provider: HostedProvider, key: str) -> Request:
        """Return a request that was kept. `provider` is one of those in `keys`."""
        self._file.seek(self.keys[provider][key])
        request: Request = pickle.load(self._file)
        return request

    def close(self) -> None:
        self._file.close()
