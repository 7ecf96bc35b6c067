"""What the two ways of batching have in common."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import torch

from evenhand.core.calls import Reply, Request
from evenhand.providers.local.tokens import Codec, Job

MAX_ROWS = 32


class Engine(ABC):
    def __init__(self, model: Any, codec: Codec) -> None:
        self.model = model
        self.codec = codec
        # A processor gains nothing from more, and small batches let replies be saved sooner.
        self.batch_tokens = 1024 if model.device.type == "cpu" else 4096

    @abstractmethod
    def batches(self, jobs: list[Job]) -> Iterator[list[Job]]:
        """Either all the jobs of a batch have choices, or none has."""

    @abstractmethod
    def score(self, jobs: list[Job]) -> list[list[float]]:
        """The log-probability of each choice of each job."""

    @abstractmethod
    def write(self, jobs: list[Job]) -> list[list[int]]:
        """The tokens generated for each job."""

    def run(self, jobs: list[Job]) -> list[Reply]:
        with torch.inference_mode():
            if jobs[0].choices:
                return list(map(self.codec.chosen, jobs, self.score(jobs)))
            return list(map(self.codec.written, jobs, self.write(jobs)))

    def before_each_layer(self, check: Callable[[], None]) -> None:
        """Lets a long batch be stopped in a fraction of a second."""
        for module in self.model.modules():
            if isinstance(module, torch.nn.ModuleList):
                for layer in module:
                    layer.register_forward_pre_hook(lambda *_: check())

    def tensor(self, ids: object) -> torch.Tensor:
        return torch.tensor(ids, dtype=torch.long, device=self.model.device)


class Sampler:
    """Picks one request's tokens. It has its own seed, so batch-mates change nothing."""

    def __init__(self, request: Request) -> None:
        self._temperature = request.temperature
        digest = hashlib.sha256(ascii((request.messages, request.sample)).encode()).digest()
        self._generator = torch.Generator().manual_seed(int.from_bytes(digest[:7]))

    def pick(self, logits: torch.Tensor) -> int:
        if not self._temperature:
            return int(logits.argmax())
        chances = (logits.float().cpu() / self._temperature).softmax(0)
        return int(torch.multinomial(chances, 1, generator=self._generator))
