"""The base classes of engines. An engine batches requests for one loaded model, and runs them."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch

from evenhand.core.calls import Reply, Request
from evenhand.llm.providers.local.tokens import Codec, EncodedRequest

JobT = TypeVar("JobT")


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchLimits:
    """How much work suits one kind of device."""

    tokens: int
    """The most tokens in a padded batch."""
    tree_tokens: int
    """The most tokens in a tree, whose attention grows with their square."""
    rows: int
    cases_in_flight: int
    """How many cases a job should work on at once, so that full batches of similar length can be drawn from them."""


# A processor gains nothing from larger batches, and small ones let replies be saved sooner.
PROCESSOR = BatchLimits(tokens=1024, tree_tokens=1024, rows=32, cases_in_flight=0)
ACCELERATOR = BatchLimits(tokens=16384, tree_tokens=4096, rows=256, cases_in_flight=1024)


class Engine(ABC, Generic[JobT]):
    """Runs one loaded model on batches of jobs. A job is a request that has been encoded as tokens."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.limits = PROCESSOR if model.device.type == "cpu" else ACCELERATOR

    @abstractmethod
    def encode(self, request: Request) -> JobT:
        """Return a request as a job, or raise `CallFailed` if the model cannot answer it."""

    @abstractmethod
    def batches(self, jobs: list[JobT]) -> Iterator[list[JobT]]:
        """Yield the jobs in groups that can be run together."""

    @abstractmethod
    def run(self, jobs: list[JobT]) -> list[Reply]:
        """Return the reply to each job of one batch."""

    def before_each_layer(self, check: Callable[[], None]) -> None:
        """Call `check` before each layer runs, so that it can stop a long batch in a fraction of a second."""
        for module in self.model.modules():
            if isinstance(module, torch.nn.ModuleList):
                for layer in module:
                    layer.register_forward_pre_hook(lambda *_: check())

    def tensor(self, ids: object) -> torch.Tensor:
        """Return whole numbers as a tensor on the model's device."""
        return torch.tensor(ids, dtype=torch.long, device=self.model.device)


class TextEngine(Engine[EncodedRequest]):
    """An engine for a model that generates text. Either all the jobs of a batch have choices, or none has."""

    def __init__(self, model: Any, codec: Codec) -> None:
        super().__init__(model)
        self.codec = codec

    @abstractmethod
    def score(self, jobs: list[EncodedRequest]) -> list[list[float]]:
        """Return the log-probability of each choice of each job."""

    @abstractmethod
    def generate(self, jobs: list[EncodedRequest]) -> list[list[int]]:
        """Return the tokens generated for each job."""

    def encode(self, request: Request) -> EncodedRequest:
        return self.codec.encode(request)

    def run(self, jobs: list[EncodedRequest]) -> list[Reply]:
        with torch.inference_mode():
            if jobs[0].choices:
                return list(map(self.codec.choice_reply, jobs, self.score(jobs)))
            return list(map(self.codec.text_reply, jobs, self.generate(jobs)))


class Sampler:
    """Picks the tokens of one request. It has its own seed, so the rest of the batch does not change its picks."""

    def __init__(self, request: Request) -> None:
        self._temperature = request.temperature
        digest = hashlib.sha256(ascii((request.messages, request.sample)).encode()).digest()
        self._generator = torch.Generator().manual_seed(int.from_bytes(digest[:7]))

    def pick(self, logits: torch.Tensor) -> int:
        """Return the next token: the likeliest at temperature 0, and else a random draw."""
        if not self._temperature:
            return int(logits.argmax())
        chances = (logits.float().cpu() / self._temperature).softmax(0)
        return int(torch.multinomial(chances, 1, generator=self._generator))
