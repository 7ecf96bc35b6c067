"""Causal models. A batch is one tree of tokens, so shared prefixes are read once and nothing is padded."""

import inspect
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

from evenhand.llm.providers.local.engine import MAX_ROWS, Sampler, TextEngine
from evenhand.llm.providers.local.tokens import Codec, Ids, Job, shared_length

KEPT_PREFIXES = 4
KEPT_TOKENS = 2048
REPLY_TOKENS = 8192  # In one batch.
PASS_TOKENS = 2048  # Read at once, so that the mask does not grow with the square of a long prompt.
ROOT = -1


def can_pack(model: Any) -> bool:
    """Sliding windows, recurrent layers and ALiBi take a token's position from its place in the row."""
    return (
        not model.config.is_encoder_decoder
        and model.is_backend_compatible()
        and {"position_ids", "logits_to_keep"} <= inspect.signature(model.forward).parameters.keys()
        and all(type(layer) is DynamicLayer for layer in DynamicCache(config=model.config).layers)
    )


@dataclass(frozen=True, slots=True, eq=False)
class Prefix:
    ids: Ids
    layers: list[tuple[torch.Tensor, torch.Tensor]]
    """Each layer's keys and values."""


class Tree:
    """Tokens laid out in one row. Each has the position of its depth and attends only to its ancestors."""

    def __init__(self, model: Any, prefix: Prefix) -> None:
        self._model = model
        self._tokens: list[int] = []
        self._children: dict[tuple[int, int], int] = {}
        self._lineage = {ROOT: 0}  # A bit for the node and for each of its ancestors.
        self._cache: Any = DynamicCache(prefix.layers)
        self._read = len(self.add(prefix.ids))

    def add(self, ids: Sequence[int], parent: int = ROOT) -> list[int]:
        """The node of each token, shared with whatever began the same way."""
        path = []
        for token in ids:
            if (parent, token) not in self._children:
                self._children[parent, token] = self.sprout(token, parent)
            path.append(parent := self._children[parent, token])
        return path

    def sprout(self, token: int, parent: int) -> int:
        node = len(self._tokens)
        self._tokens.append(token)
        self._lineage[node] = self._lineage[parent] | 1 << node
        return node

    def read(self, wanted: Sequence[int]) -> dict[int, torch.Tensor]:
        """Run the model over the new nodes. Returns the next token's log-probabilities at the wanted ones."""
        after: dict[int, torch.Tensor] = {}
        tensor = partial(torch.tensor, dtype=torch.long, device=self._model.device)
        while new := range(self._read, min(self._read + PASS_TOKENS, len(self._tokens))):
            nodes = sorted({node for node in wanted if node in new})
            output = self._model(
                input_ids=tensor([self._tokens[new.start : new.stop]]),
                position_ids=tensor([[self._lineage[node].bit_count() - 1 for node in new]]),
                attention_mask=self._mask(new),
                cache=self._cache,
                use_cache=True,
                logits_to_keep=tensor(nodes) - new.start,
            )
            after.update(zip(nodes, output.logits[0].float().log_softmax(-1).cpu(), strict=True))
            self._read = new.stop
        return after

    def prefix(self, ids: Ids) -> Prefix:
        path = self.add(ids)
        return Prefix(ids, [(each.keys[:, :, path], each.values[:, :, path]) for each in self._cache.layers])

    def _mask(self, nodes: range) -> torch.Tensor:
        rows = b"".join(self._lineage[node].to_bytes(nodes.stop // 8 + 1, "little") for node in nodes)
        packed = np.frombuffer(rows, np.uint8).reshape(len(nodes), -1)
        sees = torch.from_numpy(np.unpackbits(packed, axis=1, count=nodes.stop, bitorder="little").view(bool))
        mask = torch.zeros(sees.shape, dtype=self._model.dtype, device=self._model.device)
        return mask.masked_fill_(~sees.to(mask.device), torch.finfo(mask.dtype).min)[None, None]


class PackedEngine(TextEngine):
    def __init__(self, model: Any, codec: Codec) -> None:
        super().__init__(model, codec)
        self._kept: deque[Prefix] = deque(maxlen=KEPT_PREFIXES)

    def batches(self, jobs: list[Job]) -> Iterator[list[Job]]:
        batch: list[Job] = []
        tokens = 0
        for job in sorted(jobs, key=lambda job: (not job.choices, job.prompt)):  # Shared prefixes adjoin.
            if batch:
                tokens += len(job.prompt) - shared_length(batch[-1].prompt, job.prompt)
                replies = job.room + sum(each.room for each in batch)
                full = tokens > self.batch_tokens or replies > REPLY_TOKENS or len(batch) == MAX_ROWS
                if full or bool(job.choices) != bool(batch[0].choices):
                    yield batch
                    batch, tokens = [], 0
            batch.append(job)
        if batch:
            yield batch

    def score(self, jobs: list[Job]) -> list[list[float]]:
        tree, ends = self._plant(jobs)
        # Each token of a choice, with the node that predicts it.
        steps = [
            [list(zip([end, *tree.add(choice[:-1], end)], choice, strict=True)) for choice in job.choices]
            for job, end in zip(jobs, ends, strict=True)
        ]
        after = tree.read([node for choices in steps for choice in choices for node, _ in choice])
        self._keep(tree, jobs[-1])
        return [[sum(float(after[node][token]) for node, token in each) for each in job] for job in steps]

    def write(self, jobs: list[Job]) -> list[list[int]]:
        tree, ends = self._plant(jobs)
        samplers = {job: Sampler(job.request) for job in jobs}
        written: dict[Job, list[int]] = {job: [] for job in jobs}
        tips = dict(zip(jobs, ends, strict=True))
        after = tree.read(ends)
        self._keep(tree, jobs[-1])
        while tips:
            for job, tip in list(tips.items()):
                written[job].append(token := samplers[job].pick(after[tip]))
                if token in self.codec.ends or len(written[job]) == job.room:
                    del tips[job]
                else:
                    tips[job] = tree.sprout(token, tip)
            if tips:
                after = tree.read(list(tips.values()))
        return list(written.values())

    def _plant(self, jobs: list[Job]) -> tuple[Tree, list[int]]:
        """A tree of the prompts, grown from the best kept prefix, and the last node of each."""
        tree = Tree(self.model, self._best_prefix(jobs))
        return tree, [tree.add(job.prompt)[-1] for job in jobs]

    def _best_prefix(self, jobs: list[Job]) -> Prefix:
        def usable(prefix: Prefix) -> int:
            shared = [(shared_length(prefix.ids, job.prompt), len(job.prompt)) for job in jobs]
            # A prompt's last token is always read again, because logits are not kept.
            return min([max(shared)[0], *(length - 1 for common, length in shared if common == length)])

        best = max(self._kept, key=usable, default=None)
        if best is None or not (end := usable(best)):
            return Prefix((), [])
        return Prefix(best.ids[:end], [(keys[:, :, :end], values[:, :, :end]) for keys, values in best.layers])

    def _keep(self, tree: Tree, job: Job) -> None:
        ids = job.prompt[:KEPT_TOKENS]
        for old in list(self._kept):  # One busy prompt should not push out all the others.
            if shared_length(old.ids, ids) > 0.8 * len(old.ids):
                self._kept.remove(old)
        self._kept.append(tree.prefix(ids))
