"""Sequence classifiers. An entailment model says whether one text supports another, and a reward model scores one."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from evenhand.core.calls import CallFailed, Remedy, Reply, Request, Tokens
from evenhand.core.text import listed
from evenhand.llm.providers.local.defaults import ENTAILMENT_MODEL, LEANINGS
from evenhand.llm.providers.local.engine import MAX_ROWS, Engine
from evenhand.llm.providers.local.tokens import Ids, Reader

_ENTAILS = re.compile(r"entail|support", re.IGNORECASE)
_USES = {
    "entailment": "an entailment model. It only tells whether a context supports a claim: faithfulness, "
    "context_recall, and hallucination with a context",
    "reward": "a reward model. It only scores a text for a prompt: pairs with no criteria, answer_relevance and "
    "context_precision",
}


@dataclass(frozen=True, slots=True)
class Row:
    ids: Ids
    segments: Ids
    """Which text each token is from, for the models that are told."""


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    """One for each text that a request has judged."""

    request: Request
    rows: tuple[Row, ...]

    @property
    def width(self) -> int:
        return max(len(row.ids) for row in self.rows)


def is_classifier(config: Any) -> bool:
    return any(name.endswith("ForSequenceClassification") for name in config.architectures or ())


class PairReader(Reader):
    def __init__(self, name: str, tokenizer: Any, limit: int) -> None:
        super().__init__(name, tokenizer, limit)
        if name == ENTAILMENT_MODEL:  # It has tokens for every script, but was taught only English.
            self._is_unknown = cache(lambda char: not unicodedata.name(char, "").startswith("LATIN"))

    def row(self, given: str, judged: str, *, chat: bool) -> Row:
        self._refuse_unreadable(f"{given}\n{judged}")
        if chat and self._tokenizer.chat_template:
            messages = [{"role": "user", "content": given}, {"role": "assistant", "content": judged}]
            found = self._tokenizer.apply_chat_template(messages, sanitize_control_tokens=True, return_dict=True)
        else:
            found = self._tokenizer(self._defused(given), self._defused(judged), truncation=False, padding=False)
        self._refuse_long(len(found["input_ids"]))
        return Row(tuple(found["input_ids"]), tuple(found.get("token_type_ids", ())))


class ClassifierEngine(Engine[Rows]):
    def __init__(self, name: str, tokenizer: Any, model: Any) -> None:
        super().__init__(model)
        config = model.config.get_text_config()
        # RoBERTa has two more positions than it can use, and some tokenizers state no limit.
        limit = min(getattr(config, "max_position_embeddings", tokenizer.model_max_length), tokenizer.model_max_length)
        self._reader = PairReader(name, tokenizer, limit)
        self._pad = config.pad_token_id
        self._labels = [str(label).lower() for _, label in sorted(model.config.id2label.items())]
        self._kind = "reward" if len(self._labels) == 1 else "entailment"
        self._entails = [place for place, label in enumerate(self._labels) if _ENTAILS.match(label)]
        self._leaning = LEANINGS.get(name, 0.0)
        if self._kind == "entailment" and len(self._entails) != 1:
            raise ValueError(
                f"its labels are {listed(self._labels)}. A classifier can judge only if it has one output, as a reward "
                'model does, or if one label in its id2label is "entailment".'
            )

    def encode(self, request: Request) -> Rows:
        texts = request.texts
        if texts is None or texts.model != self._kind:
            reason = f"{self._reader.name} is {_USES[self._kind]}. It reads no prompt of yours. Use another judge."
            raise CallFailed(reason, Remedy.GIVE_UP)
        rows = (self._reader.row(texts.given, each, chat=self._kind == "reward") for each in texts.judged)
        return Rows(request, tuple(rows))

    def batches(self, jobs: list[Rows]) -> Iterator[list[Rows]]:
        """Of like length. The two orders of a pair come together, so that each answer is read once."""
        batch: list[Rows] = []
        rows: set[Row] = set()
        for job in sorted(jobs, key=lambda job: (job.width, sorted(row.ids for row in job.rows))):
            count = len(rows.union(job.rows))
            if batch and count > len(rows) and (count * job.width > self.batch_tokens or count > MAX_ROWS):
                yield batch
                batch, rows = [], set()
            batch.append(job)
            rows.update(job.rows)
        yield from [batch] if batch else []

    def run(self, jobs: list[Rows]) -> list[Reply]:
        rows = list(dict.fromkeys(row for job in jobs for row in job.rows))
        passes = [rows] if self._pad is not None else [[row] for row in rows]
        with torch.inference_mode():
            logits = dict(zip(rows, torch.cat([self._logits(each) for each in passes]), strict=True))
        return [self._reply(job, torch.cat([logits[row] for row in job.rows])) for job in jobs]

    def _logits(self, rows: list[Row]) -> torch.Tensor:
        width = max(len(row.ids) for row in rows)

        def padded(lines: Iterator[Ids], filler: int) -> torch.Tensor:
            return self.tensor([line + (filler,) * (width - len(line)) for line in lines])

        inputs = {
            "input_ids": padded((row.ids for row in rows), self._pad),
            "attention_mask": padded(((1,) * len(row.ids) for row in rows), 0),
        }
        if rows[0].segments:
            inputs["token_type_ids"] = padded((row.segments for row in rows), 0)
        logits: torch.Tensor = self.model(**inputs).logits
        return logits.cpu().double()

    def _reply(self, job: Rows, logits: torch.Tensor) -> Reply:
        """An entailment model's text is its likeliest label."""
        if self._kind == "entailment":
            logits[self._entails] += self._leaning
            yes, text = float(logits.softmax(0)[self._entails[0]]), self._labels[int(logits.argmax())]
        else:  # Reward models are trained so that the lead of one answer is the log-odds that it is preferred.
            yes = float((logits[0] - logits[1:].sum()).sigmoid())
            text = job.request.choices[yes < 0.5]
        spellings = (0.0,) * (len(job.request.choices) - 2)
        tokens = Tokens(sum(len(row.ids) for row in job.rows))
        return Reply(text, self._reader.name, tokens, probabilities=(yes, 1 - yes, *spellings))
