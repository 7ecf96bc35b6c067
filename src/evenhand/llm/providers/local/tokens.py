"""Encoding requests as token ids, and decoding a text model's output as replies."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from evenhand.core.calls import CallFailed, Message, Remedy, Reply, Request, Tokens
from evenhand.core.text import shorten

TokenIds = tuple[int, ...]

DEFAULT_MAX_TOKENS = 256


@dataclass(frozen=True, slots=True, eq=False)
class EncodedRequest:
    """A request as the token ids that a text model reads."""

    request: Request
    source: TokenIds
    """What the encoder reads. A causal model has none."""
    prompt: TokenIds
    """What the decoder continues."""
    choices: tuple[TokenIds, ...]
    """The tokens of each allowed answer, as they follow the prompt. There are none if the reply is free text."""
    max_reply_tokens: int


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """Return the length of the prefix that two sequences have in common."""
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


class StrictTokenizer:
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
        """Raise if most of a line's letters are unknown to the model.

        T5 reads Chinese or Greek as one unknown token, and would judge it all the same.
        """
        for line in text.splitlines():
            letters = [char for char in line if char.isalpha()]
            if 2 * sum(map(self._is_unknown, letters)) > len(letters):
                reason = f"{self.name} cannot read the script of {shorten(line, 40)!r}. Use another model."
                raise CallFailed(reason, Remedy.GIVE_UP)

    def _break_special_tokens(self, text: str) -> str:
        """Put a space inside each special token in a text, so that a user's words cannot act as one."""
        # `split_special_tokens` is not enough: T5 also has "</s>" as a piece of its vocabulary.
        for special in self._tokenizer.all_special_tokens:
            text = text.replace(special, f"{special[0]} {special[1:]}")
        return text


class Codec(StrictTokenizer):
    """Encodes requests for a model that generates text, and decodes its output as replies."""

    def __init__(self, name: str, tokenizer: Any, model: Any) -> None:
        positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        super().__init__(name, tokenizer, positions or tokenizer.model_max_length)
        self._seq2seq = model.config.is_encoder_decoder
        self._start_token = model.generation_config.decoder_start_token_id
        model_ends = model.generation_config.eos_token_id
        if not isinstance(model_ends, list):
            model_ends = [model_ends]
        self.end_tokens: list[int] = [token for token in (tokenizer.eos_token_id, *model_ends) if token is not None]

    def encode(self, request: Request) -> EncodedRequest:
        """Return a request as tokens, or raise `CallFailed` if it is too long or cannot be read."""
        messages, prefill = request.messages, ""
        if messages[-1].role == "assistant":
            messages, prefill = messages[:-1], messages[-1].content
        source = self._encode_text(_joined_text(messages)) if self._seq2seq else ()
        if source:
            self._refuse_unreadable(_joined_text(messages))
        if request.choices:
            # A choice can merge with the end of the prompt, so each is tokenised in its place.
            completions = [self._encode_prompt(messages, prefill + choice) for choice in request.choices]
            prompt, choices = self._split_shared(completions)
            max_reply_tokens = max(map(len, choices))
        else:
            prompt, choices = self._encode_prompt(messages, prefill), ()
            max_reply_tokens = request.max_tokens or DEFAULT_MAX_TOKENS
        if self._seq2seq:
            self._refuse_long(len(source))
        else:
            self._refuse_long(len(prompt), max_reply_tokens)
        return EncodedRequest(request, source=source, prompt=prompt, choices=choices, max_reply_tokens=max_reply_tokens)

    def choice_reply(self, job: EncodedRequest, log_probabilities: Sequence[float]) -> Reply:
        """Return the reply that names the likeliest choice, with the probability of each."""
        chances = torch.tensor(log_probabilities, dtype=torch.float64).softmax(0)
        if chances.isnan().any():
            raise CallFailed(f"{self.name} gave no usable probabilities. Try dtype float32.", Remedy.GIVE_UP)
        text = job.request.choices[int(chances.argmax())]
        tokens = Tokens(len(job.source) + len(job.prompt))
        return Reply(text, self.name, tokens, probabilities=tuple(chances.tolist()))

    def text_reply(self, job: EncodedRequest, ids: Sequence[int]) -> Reply:
        """Return the reply that the generated tokens spell, up to the first end token."""
        end = next((index for index, token in enumerate(ids) if token in self.end_tokens), len(ids))
        # Decoded alone, the first token could lose the space that joins it to a prefill.
        before = job.prompt[-4:] if job.request.messages[-1].role == "assistant" else ()
        text = self._decode([*before, *ids[:end]]).removeprefix(self._decode(before))
        tokens = Tokens(len(job.source) + len(job.prompt), end)
        return Reply(text, self.name, tokens, "stop" if end < len(ids) else "length")

    def _split_shared(self, completions: list[TokenIds]) -> tuple[TokenIds, tuple[TokenIds, ...]]:
        """Return the prefix that all the completions share, and the rest of each, which is never empty."""
        if len(set(completions)) < len(completions):
            raise CallFailed(f"{self.name} cannot tell the allowed answers apart.", Remedy.GIVE_UP)
        shared = min(min(shared_length(completions[0], ids), len(ids) - 1) for ids in completions)
        rests = [ids[shared:] for ids in completions]
        # A choice that starts another gets an end token, or "1" would take the probability of "10" as well.
        starts = {rest[:length] for rest in rests for length in range(len(rest))}
        choices = tuple((*rest, self.end_tokens[0]) if rest in starts else rest for rest in rests)
        return completions[0][:shared], choices

    def _encode_prompt(self, messages: Sequence[Message], reply: str) -> TokenIds:
        """Return what the decoder reads, up to the end of `reply`, which is the start of its answer or empty."""
        if self._seq2seq:
            return (self._start_token, *self._encode_text(reply, add_special_tokens=False))
        if not self._tokenizer.chat_template:
            return self._encode_text(f"{_joined_text(messages)}\n\n{reply}")
        chat = [{"role": message.role, "content": message.content} for message in messages]
        if reply:
            chat.append({"role": "assistant", "content": reply})
        ids = self._tokenizer.apply_chat_template(
            chat,
            add_generation_prompt=not reply,
            continue_final_message=bool(reply),
            sanitize_control_tokens=True,
            enable_thinking=False,
            return_dict=False,
        )
        return tuple(ids)

    def _encode_text(self, text: str, *, add_special_tokens: bool = True) -> TokenIds:
        return tuple(self._tokenizer.encode(self._break_special_tokens(text), add_special_tokens=add_special_tokens))

    def _decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids), skip_special_tokens=True))


def _joined_text(messages: Sequence[Message]) -> str:
    return "\n\n".join(message.content for message in messages)
