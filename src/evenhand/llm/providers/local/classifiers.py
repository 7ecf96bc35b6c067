"""The engine for sequence classifiers.

An entailment model says whether one text supports another, and a reward model scores a text for a prompt.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from evenhand.core.calls import CallFailed, Remedy, Reply, Request, Tokens
from evenhand.core.text import listed
from evenhand.llm.providers.local.defaults import ENTAILMENT_BIASES, ENTAILMENT_MODEL
from evenhand.llm.providers.local.engine import Engine
from evenhand.llm.providers.local.tokens import StrictTokenizer, TokenIds

_ENTAILS = re.compile(r"entail|support", re.IGNORECASE)
_USES = {
    "entailment": "an entailment model. It only tells whether a context supports a claim: faithfulness, "
    "context_recall, and hallucination with a context",
    "reward": "a reward model. It only scores a text for a prompt: pairs with no criteria, answer_relevance and "
    "context_precision",
}


@dataclass(frozen=True, slots=True)
class EncodedPair:
    """A premise or a prompt with one text to judge, as one row of tokens."""

    ids: TokenIds
    segments: TokenIds
    """Which text each token is from, for the models that are told."""


@dataclass(frozen=True, slots=True, eq=False)
class EncodedPairs:
    """A request as a classifier reads it, with a row for each text that is to be judged."""

    request: Request
    rows: tuple[EncodedPair, ...]

    @property
    def width(self) -> int:
        """The length of its longest row."""
        return max(len(row.ids) for row in self.rows)


def is_classifier(config: Any) -> bool:
    """Return whether a model's configuration is that of a sequence classifier."""
    return any(name.endswith("ForSequenceClassification") for name in config.architectures or ())


class PairTokenizer(StrictTokenizer):
    """Encodes pairs of texts for a classifier."""

    def __init__(self, name: str, tokenizer: Any, limit: int) -> None:
        super().__init__(name, tokenizer, limit)
        if name == ENTAILMENT_MODEL:  # It has tokens for every script, but was taught only English.
            self._is_unknown = cache(lambda char: not unicodedata.name(char, "").startswith("LATIN"))

    def encode_pair(self, premise: str, judged: str, *, as_chat: bool) -> EncodedPair:
        """Return two texts as one row. With `as_chat`, a model that has a chat template reads them as an exchange."""
        self._refuse_unreadable(f"{premise}\n{judged}")
        if as_chat and self._tokenizer.chat_template:
            messages = [{"role": "user", "content": premise}, {"role": "assistant", "content": judged}]
            encoded = self._tokenizer.apply_chat_template(messages, sanitize_control_tokens=True, return_dict=True)
        else:
            first, second = self._break_special_tokens(premise), self._break_special_tokens(judged)
            encoded = self._tokenizer(first, second, truncation=False, padding=False)
        self._refuse_long(len(encoded["input_ids"]))
        return EncodedPair(ids=tuple(encoded["input_ids"]), segments=tuple(encoded.get("token_type_ids", ())))


class ClassifierEngine(Engine[EncodedPairs]):
    """The engine for an entailment model or a reward model."""

    def __init__(self, name: str, tokenizer: Any, model: Any) -> None:
        super().__init__(model)
        config = model.config.get_text_config()
        # RoBERTa has two more positions than it can use, and some tokenizers state no limit.
        limit = min(getattr(config, "max_position_embeddings", tokenizer.model_max_length), tokenizer.model_max_length)
        self._tokenizer = PairTokenizer(name, tokenizer, limit)
        self._pad_token = config.pad_token_id
        self._labels = [str(label).lower() for _, label in sorted(model.config.id2label.items())]
        self._kind = "reward" if len(self._labels) == 1 else "entailment"
        self._entailment_labels = [index for index, label in enumerate(self._labels) if _ENTAILS.match(label)]
        self._bias = ENTAILMENT_BIASES.get(name, 0.0)
        if self._kind == "entailment" and len(self._entailment_labels) != 1:
            raise ValueError(
                f"its labels are {listed(self._labels)}. A classifier can judge only if it has one output, as a reward "
                'model does, or if one label in its id2label is "entailment".'
            )

    def encode(self, request: Request) -> EncodedPairs:
        texts = request.texts
        if texts is None or texts.model != self._kind:
            reason = f"{self._tokenizer.name} is {_USES[self._kind]}. It reads no prompt of yours. Use another judge."
            raise CallFailed(reason, Remedy.GIVE_UP)
        as_chat = self._kind == "reward"
        rows = (self._tokenizer.encode_pair(texts.given, text, as_chat=as_chat) for text in texts.judged)
        return EncodedPairs(request, tuple(rows))

    def batches(self, jobs: list[EncodedPairs]) -> Iterator[list[EncodedPairs]]:
        """Yield batches of similar length. The two orders of a pair come together, so each answer is read once."""
        batch: list[EncodedPairs] = []
        rows: set[EncodedPair] = set()
        for job in sorted(jobs, key=lambda job: (job.width, sorted(row.ids for row in job.rows))):
            count = len(rows.union(job.rows))
            if batch and count > len(rows) and (count * job.width > self.limits.tokens or count > self.limits.rows):
                yield batch
                batch, rows = [], set()
            batch.append(job)
            rows.update(job.rows)
        if batch:
            yield batch

    def run(self, jobs: list[EncodedPairs]) -> list[Reply]:
        rows = list(dict.fromkeys(row for job in jobs for row in job.rows))
        # Without a padding token, each row needs a pass of its own.
        passes = [rows] if self._pad_token is not None else [[row] for row in rows]
        with torch.inference_mode():
            all_logits = torch.cat([self._logits(rows_of_pass) for rows_of_pass in passes])
            logits = dict(zip(rows, all_logits, strict=True))
        return [self._reply(job, torch.cat([logits[row] for row in job.rows])) for job in jobs]

    def _logits(self, rows: list[EncodedPair]) -> torch.Tensor:
        width = max(len(row.ids) for row in rows)

        def padded(lines: Iterator[TokenIds], filler: int) -> torch.Tensor:
            return self.tensor([line + (filler,) * (width - len(line)) for line in lines])

        inputs = {
            "input_ids": padded((row.ids for row in rows), self._pad_token),
            "attention_mask": padded(((1,) * len(row.ids) for row in rows), 0),
        }
        if rows[0].segments:
            inputs["token_type_ids"] = padded((row.segments for row in rows), 0)
        logits: torch.Tensor = self.model(**inputs).logits
        return logits.cpu().double()

    def _reply(self, job: EncodedPairs, logits: torch.Tensor) -> Reply:
        """Return the reply for a job's logits. An entailment model's text is its likeliest label."""
        if self._kind == "entailment":
            logits[self._entailment_labels] += self._bias
            yes = float(logits.softmax(0)[self._entailment_labels[0]])
            text = self._labels[int(logits.argmax())]
        else:  # Reward models are trained so that the lead of one answer is the log-odds that it is preferred.
            yes = float((logits[0] - logits[1:].sum()).sigmoid())
            text = job.request.choices[1 if yes < 0.5 else 0]
        other_spellings = (0.0,) * (len(job.request.choices) - 2)
        tokens = Tokens(sum(len(row.ids) for row in job.rows))
        return Reply(text, self._tokenizer.name, tokens, probabilities=(yes, 1 - yes, *other_spellings))
