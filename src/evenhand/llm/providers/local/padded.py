"""The engine for seq2seq models, and for the causal ones that cannot be packed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from transformers import GenerationConfig

from evenhand.llm.providers.local.engine import Sampler, TextEngine
from evenhand.llm.providers.local.tokens import Codec, EncodedRequest, TokenIds


class PaddedEngine(TextEngine):
    """Runs a batch as rows of similar length, in which only the encoder's input is padded."""

    def __init__(self, model: Any, codec: Codec) -> None:
        super().__init__(model, codec)
        # The request decides how tokens are picked, whatever penalties or beams the model came with.
        model.generation_config = GenerationConfig(  # type: ignore[no-untyped-call]
            eos_token_id=codec.end_tokens,
            pad_token_id=codec.end_tokens[0],
            decoder_start_token_id=model.generation_config.decoder_start_token_id,
        )

    def batches(self, jobs: list[EncodedRequest]) -> Iterator[list[EncodedRequest]]:
        """Yield batches whose prompts have the same length, because not every decoder ignores padding."""
        groups: dict[tuple[int, tuple[TokenIds, ...], int], list[EncodedRequest]] = defaultdict(list)
        for job in sorted(jobs, key=lambda job: len(job.source)):
            groups[len(job.prompt), job.choices, job.max_reply_tokens].append(job)
        for group in groups.values():
            batch: list[EncodedRequest] = []
            for job in group:
                tokens = (len(batch) + 1) * (len(job.source) + len(job.prompt))
                if batch and (tokens > self.limits.tokens or len(batch) == self.limits.rows):
                    yield batch
                    batch = []
                batch.append(job)
            yield batch

    def score(self, jobs: list[EncodedRequest]) -> list[list[float]]:
        inputs, prompt_name = self._inputs(jobs)
        # Choices that differ only in their last token have the same stem, and share a pass.
        log_probabilities: dict[TokenIds, torch.Tensor] = {}
        columns = []
        for choice in jobs[0].choices:
            stem = choice[:-1]
            if stem not in log_probabilities:
                rows = {prompt_name: self.tensor([job.prompt + stem for job in jobs])}
                keep = {"logits_to_keep": len(choice)} if self.model._supports_logits_to_keep() else {}
                logits = self.model(**inputs, **rows, **keep, use_cache=False).logits
                log_probabilities[stem] = logits[:, -len(choice) :].float().log_softmax(-1)
            columns.append(log_probabilities[stem][:, range(len(choice)), list(choice)].sum(1))
        return torch.stack(columns, dim=1).tolist()

    def generate(self, jobs: list[EncodedRequest]) -> list[list[int]]:
        samplers = [Sampler(job.request) for job in jobs]

        def pick(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            picked = [[sampler.pick(row)] for sampler, row in zip(samplers, logits, strict=True)]
            return torch.full_like(logits, -torch.inf).scatter(1, self.tensor(picked), 0.0)

        inputs, prompt_name = self._inputs(jobs)
        prompts = self.tensor([job.prompt for job in jobs])
        inputs = {"attention_mask": torch.ones_like(prompts), **inputs, prompt_name: prompts}
        rows = self.model.generate(**inputs, max_new_tokens=jobs[0].max_reply_tokens, logits_processor=[pick])
        return [row[prompts.shape[1] :] for row in rows.tolist()]

    def _inputs(self, jobs: list[EncodedRequest]) -> tuple[dict[str, Any], str]:
        """Return the encoder's output, if there is an encoder, and the name of the argument that takes the prompts."""
        if not self.model.config.is_encoder_decoder:
            return {}, "input_ids"
        width = max(len(job.source) for job in jobs)
        ids = self.tensor([job.source + (0,) * (width - len(job.source)) for job in jobs])
        mask = self.tensor([[index < len(job.source) for index in range(width)] for job in jobs])
        encoded = self.model.get_encoder()(input_ids=ids, attention_mask=mask)
        return {"encoder_outputs": encoded, "attention_mask": mask}, "decoder_input_ids"
