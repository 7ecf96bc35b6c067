"""The engine for causal models. A batch is one tree of tokens, so a shared prefix is read once with no padding."""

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

from evenhand.llm.providers.local.engine import Sampler, TextEngine
from evenhand.llm.providers.local.tokens import Codec, EncodedRequest, TokenIds, shared_length

KEPT_PREFIXES = 4
KEPT_TOKENS = 2048
REPLY_TOKENS = 8192  # In one batch.
PASS_TOKENS = 2048  # Read at once, so that the mask does not grow with the square of a long prompt.
ROOT = -1


def can_pack(model: Any) -> bool:
    """Return whether a model can read a tree of tokens.

    One with sliding windows, recurrent layers or ALiBi cannot, because it takes a token's position from its place in
    the row.
    """
    return (
        not model.config.is_encoder_decoder
        and model.is_backend_compatible()
        and {"position_ids", "logits_to_keep"} <= inspect.signature(model.forward).parameters.keys()
        and all(type(layer) is DynamicLayer for layer in DynamicCache(config=model.config).layers)
    )


@dataclass(frozen=True, slots=True, eq=False)
class CachedPrefix:
    """The start of an earlier prompt, with what the model computed for it."""

    ids: TokenIds
    layers: list[tuple[torch.Tensor, torch.Tensor]]
    """Each layer's keys and values."""


class TokenTree:
    """A tree of tokens laid out in one row. Each has its depth for a position, and attends only to its ancestors."""

    def __init__(self, model: Any, prefix: CachedPrefix) -> None:
        self._model = model
        self._tokens: list[int] = []
        self._children: dict[tuple[int, int], int] = {}
        self._ancestry = {ROOT: 0}  # For each node, a bit mask of itself and its ancestors.
        self._cache: Any = DynamicCache(prefix.layers)
        self._nodes_read = len(self.add(prefix.ids))

    def add(self, ids: Sequence[int], parent: int = ROOT) -> list[int]:
        """Add a sequence under `parent`, and return each token's node. Sequences that start alike share nodes."""
        path = []
        for token in ids:
            if (parent, token) not in self._children:
                self._children[parent, token] = self.add_node(token, parent)
            parent = self._children[parent, token]
            path.append(parent)
        return path

    def add_node(self, token: int, parent: int) -> int:
        """Add a node that no other sequence shares, and return it."""
        node = len(self._tokens)
        self._tokens.append(token)
        self._ancestry[node] = self._ancestry[parent] | 1 << node
        return node

    def read(self, wanted: Sequence[int]) -> dict[int, torch.Tensor]:
        """Run the model over the new nodes, and return the next token's log-probabilities at the wanted ones."""
        log_probabilities: dict[int, torch.Tensor] = {}
        tensor = partial(torch.tensor, dtype=torch.long, device=self._model.device)
        while self._nodes_read < len(self._tokens):
            new = range(self._nodes_read, min(self._nodes_read + PASS_TOKENS, len(self._tokens)))
            nodes = sorted({node for node in wanted if node in new})
            output = self._model(
                input_ids=tensor([self._tokens[new.start : new.stop]]),
                position_ids=tensor([[self._ancestry[node].bit_count() - 1 for node in new]]),
                attention_mask=self._mask(new),
                cache=self._cache,
                use_cache=True,
                logits_to_keep=tensor(nodes) - new.start,
            )
            log_probabilities.update(zip(nodes, output.logits[0].float().log_softmax(-1).cpu(), strict=True))
            self._nodes_read = new.stop
        return log_probabilities

    def prefix(self, ids: TokenIds) -> CachedPrefix:
        """Return the keys and values of a sequence that has been read, for a later tree to start from."""
        path = self.add(ids)
        return CachedPrefix(ids, [(layer.keys[:, :, path], layer.values[:, :, path]) for layer in self._cache.layers])

    def _mask(self, nodes: range) -> torch.Tensor:
        """Return the attention mask that lets each of these nodes see only itself and its ancestors."""
        rows = b"".join(self._ancestry[node].to_bytes(nodes.stop // 8 + 1, "little") for node in nodes)
        packed = np.frombuffer(rows, np.uint8).reshape(len(nodes), -1)
        sees = torch.from_numpy(np.unpackbits(packed, axis=1, count=nodes.stop, bitorder="little").view(bool))
        mask = torch.zeros(sees.shape, dtype=self._model.dtype, device=self._model.device)
        return mask.masked_fill_(~sees.to(mask.device), torch.finfo(mask.dtype).min)[None, None]


class PackedEngine(TextEngine):
    """Runs a batch as one `TokenTree`, and keeps a few recent prefixes so that later batches need not read them."""

    def __init__(self, model: Any, codec: Codec) -> None:
        super().__init__(model, codec)
        self._kept_prefixes: deque[CachedPrefix] = deque(maxlen=KEPT_PREFIXES)

    def batches(self, jobs: list[EncodedRequest]) -> Iterator[list[EncodedRequest]]:
        """Yield batches in which prompts that start alike are neighbours. A shared prefix counts only once."""
        batch: list[EncodedRequest] = []
        tokens = 0
        for job in sorted(jobs, key=lambda job: (not job.choices, job.prompt)):
            if batch:
                tokens += len(job.prompt) - shared_length(batch[-1].prompt, job.prompt)
                reply_tokens = job.max_reply_tokens + sum(other.max_reply_tokens for other in batch)
                full = tokens > self.limits.tree_tokens or reply_tokens > REPLY_TOKENS or len(batch) == self.limits.rows
                if full or bool(job.choices) != bool(batch[0].choices):
                    yield batch
                    batch, tokens = [], 0
            batch.append(job)
        if batch:
            yield batch

    def score(self, jobs: list[EncodedRequest]) -> list[list[float]]:
        tree, prompt_ends = self._tree_of_prompts(jobs)
        # For each job and choice, the nodes that predict the choice's tokens: the prompt's end, and then its own.
        paths: list[list[list[int]]] = []
        for job, end in zip(jobs, prompt_ends, strict=True):
            paths.append([[end, *tree.add(choice[:-1], end)] for choice in job.choices])
        log_probabilities = tree.read([node for job_paths in paths for path in job_paths for node in path])
        self._keep_prefix(tree, jobs[-1])

        def score_choice(path: list[int], choice: TokenIds) -> float:
            return sum(float(log_probabilities[node][token]) for node, token in zip(path, choice, strict=True))

        return [list(map(score_choice, job_paths, job.choices)) for job, job_paths in zip(jobs, paths, strict=True)]

    def generate(self, jobs: list[EncodedRequest]) -> list[list[int]]:
        tree, prompt_ends = self._tree_of_prompts(jobs)
        samplers = {job: Sampler(job.request) for job in jobs}
        generated: dict[EncodedRequest, list[int]] = {job: [] for job in jobs}
        last_nodes = dict(zip(jobs, prompt_ends, strict=True))  # Of the jobs that have not finished.
        log_probabilities = tree.read(prompt_ends)
        self._keep_prefix(tree, jobs[-1])
        while last_nodes:
            for job, node in list(last_nodes.items()):
                token = samplers[job].pick(log_probabilities[node])
                generated[job].append(token)
                if token in self.codec.end_tokens or len(generated[job]) == job.max_reply_tokens:
                    del last_nodes[job]
                else:
                    last_nodes[job] = tree.add_node(token, node)
            if last_nodes:
                log_probabilities = tree.read(list(last_nodes.values()))
        return list(generated.values())

    def _tree_of_prompts(self, jobs: list[EncodedRequest]) -> tuple[TokenTree, list[int]]:
        """Return a tree of the prompts that starts from the best kept prefix, and the last node of each prompt."""
        tree = TokenTree(self.model, self._best_prefix(jobs))
        return tree, [tree.add(job.prompt)[-1] for job in jobs]

    def _best_prefix(self, jobs: list[EncodedRequest]) -> CachedPrefix:
        """Return the longest part of a kept prefix that these jobs can use. It may be empty."""

        def usable_length(prefix: CachedPrefix) -> int:
            shared_lengths = [shared_length(prefix.ids, job.prompt) for job in jobs]
            usable = max(shared_lengths)
            for job, shared in zip(jobs, shared_lengths, strict=True):
                if shared == len(job.prompt):  # A prompt's last token is read again, because logits are not kept.
                    usable = min(usable, shared - 1)
            return usable

        best = max(self._kept_prefixes, key=usable_length, default=None)
        end = usable_length(best) if best else 0
        if best is None or not end:
            return CachedPrefix(ids=(), layers=[])
        layers = [(keys[:, :, :end], values[:, :, :end]) for keys, values in best.layers]
        return CachedPrefix(best.ids[:end], layers)

    def _keep_prefix(self, tree: TokenTree, job: EncodedRequest) -> None:
        ids = job.prompt[:KEPT_TOKENS]
        for old in list(self._kept_prefixes):  # One busy prompt should not push out all the others.
            if shared_length(old.ids, ids) > 0.8 * len(old.ids):
                self._kept_prefixes.remove(old)
        self._kept_prefixes.append(tree.prefix(ids))
