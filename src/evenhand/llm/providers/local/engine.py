"""What the ways of running a model have in common."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import torch

from evenhand.core.calls import Reply, Request
from evenhand.llm.providers.local.tokens import Codec, Job

J = TypeVar("J")
MAX_ROWS = 32


class Engine(ABC, Generic[J]):
    """`J` is a request as tokens."""

    def __init__(self, model: Any) -> None:
        self.model = model
        # A processor gains nothing from more, and small batches let replies be saved sooner.
        self.batch_tokens = 1024 if model.device.type == "cpu" else 4096

    @abstractmethod
    def encode(self, request: Request) -> J:
        """Raises `CallFailed` for a request that the model cannot answer."""

    @abstractmethod
    def batches(self, jobs: list[J]) -> Iterator[list[J]]: ...

    @abstractmethod
    def run(self, jobs: list[J]) -> list[Reply]: ...

    def before_each_layer(self, check: Callable[[], None]) -> None:
        """Lets a long batch be stopped in a fraction of a second."""
        for module in self.model.modules():
            if isinstance(module, torch.nn.ModuleList):
                for layer in module:
                    layer.register_forward_pre_hook(lambda *_: check())

    def tensor(self, ids: object) -> torch.Tensor:
        return torch.tensor(ids, dtype=torch.long, device=self.model.device)


class TextEngine(Engine[Job]):
    """For a model that generates text. Either all the jobs of a batch have choices, or none has."""

    def __init__(self, model: Any, codec: Codec) -> None:
        super().__init__(model)
        self.codec = codec

    @abstractmethod
    def score(self, jobs: list[Job]) -> list[list[float]]:
        """The log-probability of each choice of each job."""

    @abstractmethod
    def write(self, jobs: list[Job]) -> list[list[int]]:
        """The tokens generated for each job."""

    def encode(self, request: Request) -> Job:
        return self.codec.encode(request)

    def run(self, jobs: list[Job]) -> list[Reply]:
        with torch.inference_mode():
            if jobs[0].choices:
                return list(map(self.codec.chosen, jobs, self.score(jobs)))
            return list(map(self.codec.written, jobs, self.write(jobs)))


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
