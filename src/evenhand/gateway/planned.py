"""The requests that a dry run met, kept on disk because a batch may have hundreds of thousands."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from evenhand.core.calls import Request
from evenhand.providers.hosted import HostedProvider


class PlannedRequests:
    def __init__(self) -> None:
        self._files: dict[tuple[str, str], tuple[HostedProvider, IO[bytes]]] = {}

    @property
    def providers(self) -> list[HostedProvider]:
        return [provider for provider, _ in self._files.values()]

    def add(self, provider: HostedProvider, key: str, request: Request) -> None:
        place = (provider.name, provider.endpoint)
        if place not in self._files:
            self._files[place] = (provider, tempfile.TemporaryFile())  # noqa: SIM115
        pickle.dump((key, request), self._files[place][1])

    def of(self, provider: HostedProvider) -> Iterator[tuple[str, Request]]:
        _, file = self._files[provider.name, provider.endpoint]
        file.seek(0)
        with suppress(EOFError):
            while True:
                yield pickle.load(file)

    def close(self) -> None:
        for _, file in self._files.values():
            file.close()
