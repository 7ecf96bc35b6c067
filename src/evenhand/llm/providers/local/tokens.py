"""Requests as token ids, and the model's answers as replies."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from evenhand.core.calls import CallFailed, Message, Remedy, Reply, Request, Tokens
from evenhand.core.text import shorten

Ids = tuple[int, ...]

DEFAULT_MAX_TOKENS = 256


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    request: Request
    source: Ids
    """What the encoder reads. A causal model has none."""
    prompt: Ids
    """What the decoder continues."""
    choices: tuple[Ids, ...]
    room: int
    """The most tokens that the reply can take."""


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


class Reader:
    """A tokenizer that refuses what its model would misread."""

    def __init__(self, name: str, tokenizer: Any, limit: int) -> None:
        self.name = name
        self.limit = limit
        self._tokenizer = tokenizer
        self._is_unknown = cache(lambda char: tokenizer.unk_token_id in tokenizer.encode(char)[:-1])
        tokenizer.model_max_length = sys.maxsize  # We refuse a long input, so its warning is noise.

    def _refuse_long(self, length: int, reply: int = 0) -> None:
        if length + reply > self.limit:
            needs = f"{length:,} tokens" + (f" and {reply:,} for the reply" if reply else "")
            reason = f"The input is too long for {self.name}: it needs {needs}, and the limit is {self.limit:,}."
            raise CallFailed(reason, Remedy.GIVE_UP)

    def _refuse_unreadable(self, text: str) -> None:
        """T5 reads Chinese or Greek as one unknown token, and would judge it all the same."""
        for line in text.splitlines():
            letters = [char for char in line if char.isalpha()]
            if 2 * sum(map(self._is_unknown, letters)) > len(letters):
                reason = f"{self.name} cannot read the script of {shorten(line, 40)!r}. Use another model."
                raise CallFailed(reason, Remedy.GIVE_UP)

    def _defused(self, text: str) -> str:
        # `split_special_tokens` is not enough: T5 also has "</s>" as a piece of its vocabulary.
        for special in self._tokenizer.all_special_tokens:
            text = text.replace(special, f"{special[0]} {special[1:]}")
        return text


class Codec(Reader):
    def __init__(self, name: str, tokenizer: Any, model: Any) -> None:
        positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        super().__init__(name, tokenizer, positions or tokenizer.model_max_length)
        self._seq2seq = model.config.is_encoder_decoder
        self._start = model.generation_config.decoder_start_token_id
        ends = model.generation_config.eos_token_id
        ends = [tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        self.ends: list[int] = [token for token in ends if token is not None]

    def encode(self, request: Request) -> Job:
        messages, prefill = request.messages, ""
        if messages[-1].role == "assistant":
            messages, prefill = messages[:-1], messages[-1].content
        source = self._plain(_transcript(messages)) if self._seq2seq else ()
        if source:
            self._refuse_unreadable(_transcript(messages))
        if request.choices:
            # A choice can merge with the end of the prompt, so each is tokenised in its place.
            prompt, choices = self._fork([self._prompt(messages, prefill + each) for each in request.choices])
            room = max(map(len, choices))
        else:
            prompt, choices = self._prompt(messages, prefill), ()
            room = request.max_tokens or DEFAULT_MAX_TOKENS
        self._refuse_long(*((len(source), 0) if self._seq2seq else (len(prompt), room)))
        return Job(request, source, prompt, choices, room)

    def chosen(self, job: Job, log_probabilities: Sequence[float]) -> Reply:
        chances = torch.tensor(log_probabilities, dtype=torch.float64).softmax(0)
        if chances.isnan().any():
            raise CallFailed(f"{self.name} gave no usable probabilities. Try dtype float32.", Remedy.GIVE_UP)
        text = job.request.choices[int(chances.argmax())]
        tokens = Tokens(len(job.source) + len(job.prompt))
        return Reply(text, self.name, tokens, probabilities=tuple(chances.tolist()))

    def written(self, job: Job, ids: Sequence[int]) -> Reply:
        end = next((index for index, token in enumerate(ids) if token in self.ends), len(ids))
        # Decoded alone, the first token could lose the space that joins it to a prefill.
        before = job.prompt[-4:] if job.request.messages[-1].role == "assistant" else ()
        text = self._text([*before, *ids[:end]]).removeprefix(self._text(before))
        tokens = Tokens(len(job.source) + len(job.prompt), end)
        return Reply(text, self.name, tokens, "stop" if end < len(ids) else "length")

    def _fork(self, endings: list[Ids]) -> tuple[Ids, tuple[Ids, ...]]:
        """Split into what all share and what is left of each."""
        if len(set(endings)) < len(endings):
            raise CallFailed(f"{self.name} cannot tell the allowed answers apart.", Remedy.GIVE_UP)
        shared = min(min(shared_length(endings[0], each), len(each) - 1) for each in endings)
        rests = [each[shared:] for each in endings]
        # "1" has to end, or it would take the probability of "10" as well.
        starts = {rest[:length] for rest in rests for length in range(len(rest))}
        return endings[0][:shared], tuple((*rest, self.ends[0]) if rest in starts else rest for rest in rests)

    def _prompt(self, messages: Sequence[Message], reply: str) -> Ids:
        if self._seq2seq:
            return (self._start, *self._plain(reply, add_special_tokens=False))
        if not self._tokenizer.chat_template:
            return self._plain(f"{_transcript(messages)}\n\n{reply}")
        chat = [{"role": each.role, "content": each.content} for each in messages]
        ids = self._tokenizer.apply_chat_template(
            [*chat, {"role": "assistant", "content": reply}] if reply else chat,
            add_generation_prompt=not reply,
            continue_final_message=bool(reply),
            sanitize_control_tokens=True,
            enable_thinking=False,
            return_dict=False,
        )
        return tuple(ids)

    def _plain(self, text: str, *, add_special_tokens: bool = True) -> Ids:
        return tuple(self._tokenizer.encode(self._defused(text), add_special_tokens=add_special_tokens))

    def _text(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids), skip_special_tokens=True))


def _transcript(messages: Sequence[Message]) -> str:
    return "\n\n".join(message.content for message in messages)
