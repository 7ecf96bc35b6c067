"""The providers for decision models, which answer typed questions about one input with probabilities."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from evenhand.core.calls import (
    DecisionLimits,
    Finish,
    PriceListing,
    Reply,
    Request,
    Tokens,
    TypedQuestion,
    UnusableReply,
)
from evenhand.core.errors import InputError, SettingsError
from evenhand.core.images import Image, split_at_images
from evenhand.core.model_options import ModelOptions
from evenhand.llm.providers.decision_answers import WIRE_TYPES, probabilities_in
from evenhand.llm.providers.gemini import GeminiProvider
from evenhand.llm.providers.hosted import REGIONAL_SURCHARGE, HostedProvider, deep_merge
from evenhand.llm.providers.limits import limits_in
from evenhand.llm.providers.openai import OpenAIProvider, raise_error_in_body
from evenhand.llm.providers.token_counts import tokens_if_plausible, whole_counts

_OWN_FIELDS = {"input", "state", "questions", "assets"}
SELF_HOSTED_QUESTIONS = 64  # The most that vLLM and Ollama take in a request.


class DecisionProvider(HostedProvider):
    """A decision model behind an HTTP API. A subclass also inherits from the chat provider whose SDK it uses."""

    accepts = HostedProvider.accepts - {"max_output_tokens", "reasoning_effort"}
    has_batches = False

    def __init__(self, model: str, options: ModelOptions) -> None:
        if unsupported := options.given - DecisionProvider.accepts:
            raise SettingsError(f"{min(unsupported)} does not apply to a decision model.")
        if reserved := _OWN_FIELDS & (options.extra_body or {}).keys():
            raise SettingsError(f"{min(reserved)} cannot be set in extra_body, because it holds what is judged.")
        super().__init__(model, options)
        # The address is left out, because it would find the price of the chat model that has the same name.
        self.listing = PriceListing(self.listed_as, free_output=True)

    @property
    def marks_shared_text(self) -> bool:
        return False

    @property
    def batch_rate(self) -> float:
        return 1.0

    def adapt(self, complaint: str, request: Request, body: Mapping[str, Any]) -> bool:
        """Return False, because a request has nothing that could be left out."""
        return False

    async def send(self, request: Request) -> Reply:
        """Make one attempt, or raise `CallFailed`. The reply has an entry in `answers` for each question."""
        body = self.body(request)
        with self.explained(request, body) as exchange:
            received = await self._post(body)
            try:
                reply = self._parse_decision(json.loads(received), _named(request))
            except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
                raise self._no_reply_failure(received.decode(errors="replace")) from None
        text, model = self._redactor.clean_reply(reply.text, reply.model, key=self.key)
        return replace(reply, text=text, model=model, limits=tuple(limits_in(exchange.headers)))

    def _parse_decision(self, data: Any, questions: Mapping[str, TypedQuestion]) -> Reply:
        raise_error_in_body(data)
        usage = data["usage"] if isinstance(data.get("usage"), dict) else {}
        reply = Reply("", str(data.get("model") or self.model), self._tokens_in(usage), billed=self._billed(usage))
        if blocked := (data.get("prompt_feedback") or {}).get("block_reason"):
            return replace(reply, text=str(blocked), finish="refusal")
        if usage.get("truncated"):
            return replace(reply, finish="length")
        given = self._answers_in(data, list(questions))
        return replace(reply, answers=tuple(self._checked(given.get(name), each) for name, each in questions.items()))

    def _checked(self, answer: Any, question: TypedQuestion) -> Reply:
        finish: Finish = "broken"
        if isinstance(answer, dict) and answer.get("type") == "refusal":
            finish = "refusal"
        try:
            return Reply("", self.model, probabilities=probabilities_in(answer, question))
        except UnusableReply as fault:
            return Reply(self.redact(str(fault)), self.model, finish=finish)

    def _answers_in(self, data: Any, names: Sequence[str]) -> Mapping[str, Any]:
        """Return a response's answers by their questions' names, in the form that System One gives them."""
        return dict(data.get("answers") or {})

    @abstractmethod
    def _tokens_in(self, usage: Mapping[str, Any]) -> Tokens | None:
        """Return the tokens that were billed, which are only those of the input."""

    def _billed(self, usage: Mapping[str, Any]) -> float | None:
        """Return the dollars that the host says it charged, if its word is taken over the price list's."""
        return None

    def _input(self, request: Request, text_type: str) -> list[dict[str, Any]]:
        """Return the shared input as parts of text and images."""
        pieces = split_at_images(_shared_text(request), {image.digest: image for image in request.images})
        return [
            {"type": text_type, "text": piece} if isinstance(piece, str) else self._image_part(piece)
            for piece in pieces
        ]


class OpenAIDecisionProvider(DecisionProvider, OpenAIProvider):
    """A model behind OpenAI's Decisions API."""

    vendor = "decisions"
    listed_as = "openai-decisions"
    decision_limits = DecisionLimits(questions=400, tokens=1_050_000)

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        if self.address.host.endswith(".api.openai.com"):
            self.listing = PriceListing(self.listed_as, surcharge=REGIONAL_SURCHARGE, free_output=True)

    def body(self, request: Request) -> dict[str, Any]:
        """Return a request in the form that the Decisions API takes."""
        shared: Any = _shared_text(request)
        if request.images:
            shared = [{"role": "user", "content": self._input(request, "input_text")}]
        body = {
            "model": self.model,
            "input": shared,
            "questions": [{"name": name, **_openai_question(each)} for name, each in _named(request).items()],
            # Or every long input would be written to the prompt cache, at a quarter more, and never read.
            "prompt_cache_options": {"mode": "explicit"},
        }
        return deep_merge(body, self.options.extra_body)

    def _image_part(self, image: Image) -> dict[str, Any]:
        return {"type": "input_image", "image_url": image.as_url(), "detail": "high"}

    async def _post(self, body: dict[str, Any]) -> Any:
        options = {"security": {"bearer_auth": True}}
        return await self.client.post("/decisions", body=body, options=options, cast_to=bytes)

    def _answers_in(self, data: Any, names: Sequence[str]) -> Mapping[str, Any]:
        """Match the answers by name or, if all are there and none has one, by their order."""
        answers = [answer for answer in data["answers"] if isinstance(answer, dict)]
        given_names = [answer.get("name") for answer in answers]
        if len(answers) == len(names) and not any(given_names):
            given_names = list(names)
        by_name = {str(name): _as_system_one(answer) for name, answer in zip(given_names, answers, strict=True)}
        if len(by_name) < len(answers):
            raise ValueError("two answers have one name")
        return by_name

    def _tokens_in(self, usage: Mapping[str, Any]) -> Tokens | None:
        details = usage.get("input_tokens_details") or {}
        return _input_tokens(usage.get("input_tokens"), details.get("cached_tokens"), details.get("cache_write_tokens"))


class SystemOneProvider(DecisionProvider, OpenAIProvider):
    """A model behind TypeSafe's System One API, or behind another server that speaks it."""

    vendor = listed_as = "typesafe"
    accepts = DecisionProvider.accepts - {"client"}
    key_variables: ClassVar[tuple[str, ...]] = ("TYPESAFE_API_KEY",)
    url_variable = "TYPESAFE_BASE_URL"
    default_url = "https://api.typesafe.ai"
    uses_own_sdk = False
    image_limits = replace(OpenAIProvider.image_limits, takes_urls=False, takes_gifs=False)

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        self.listing = PriceListing(self.listed_as, self.address.url, free_output=True)
        self._is_typesafe = not self.foreign or self.address.host == "api.typesafe.ai"
        has_no_cap = self._is_typesafe or self.address.host == "openrouter.ai"
        self.decision_limits = DecisionLimits(questions=None if has_no_cap else SELF_HOSTED_QUESTIONS, tokens=64_000)

    def check_images(self, images: Sequence[Image]) -> None:
        """Also raise `InputError` for a WebP image, and for another server, which might drop an image in silence."""
        if images and not self._is_typesafe:
            raise InputError(
                f"{self.name} is sent no images, because only TypeSafe's own server is known to read them."
            )
        if any(image.media_type == "image/webp" for image in images):
            raise InputError(f"{self.name} takes no WebP. Save the image as PNG.")
        super().check_images(images)

    def body(self, request: Request) -> dict[str, Any]:
        """Return a request in the form that System One takes. An image's mark is its placeholder."""
        questions = {name: _keyed_question(each, undescribed=None) for name, each in _named(request).items()}
        body = {"model": self.model, "state": _shared_text(request), "questions": questions}
        if request.images:
            body["assets"] = {image.mark: self._image_part(image) for image in request.images}
        return deep_merge(body, self.options.extra_body)

    def _image_part(self, image: Image) -> dict[str, Any]:
        return {"type": "image", "format": image.media_type.removeprefix("image/"), "data_base64": image.base64()}

    async def _post(self, body: dict[str, Any]) -> Any:
        path = "/systemone" if self.address.url.endswith("/v1") else "/v1/systemone"
        return await self.client.post(path, body=body, options={"security": {"bearer_auth": True}}, cast_to=bytes)

    def _tokens_in(self, usage: Mapping[str, Any]) -> Tokens | None:
        return _input_tokens(usage.get("input_tokens"))

    def _billed(self, usage: Mapping[str, Any]) -> float | None:
        """OpenRouter states its charge, which with the user's own key is only its fee. A proxy may fill in a 0."""
        cost = None if self._is_typesafe or usage.get("is_byok") else usage.get("cost")
        return float(cost) if isinstance(cost, int | float) and 0 < cost < 1e6 else None


class GeminiDecisionProvider(DecisionProvider, GeminiProvider):
    """A model behind Gemini's Decisions API."""

    decision_limits = DecisionLimits(questions=1000, tokens=262_144)

    def body(self, request: Request) -> dict[str, Any]:
        """Return a request as the arguments of the SDK's `decisions.create`."""
        return {
            "model": self.model,
            "input": self._input(request, "text") if request.images else _shared_text(request),
            "questions": {name: _keyed_question(each, undescribed="") for name, each in _named(request).items()},
        }

    def _image_part(self, image: Image) -> dict[str, Any]:
        return {"type": "image", "mime_type": image.media_type, "data": image.base64()}

    def _base_url(self) -> str:
        return self.address.url  # This part of the SDK would put the path after the query.

    async def _post(self, body: dict[str, Any]) -> Any:
        response = await self.client.aio.decisions.with_raw_response.create(
            **body, api_version="v1beta", extra_query=self.address.query, extra_body=self.options.extra_body
        )
        return await response.read()

    def _tokens_in(self, usage: Mapping[str, Any]) -> Tokens | None:
        return _input_tokens(usage.get("total_input_tokens"), usage.get("total_cached_tokens"))


def _named(request: Request) -> dict[str, TypedQuestion]:
    return {f"q{number}": question for number, question in enumerate(request.questions, 1)}


def _shared_text(request: Request) -> str:
    return "\n\n".join(message.content for message in request.messages)


def _keyed_question(question: TypedQuestion, undescribed: str | None) -> dict[str, Any]:
    """Return a question as System One and Gemini take it. They differ in how a choice with no description is given."""
    asked: dict[str, Any] = {"type": WIRE_TYPES[question.kind], "instructions": question.instructions}
    if question.kind == "choice":
        asked["criteria"] = dict.fromkeys(question.options, undescribed)
    elif question.kind == "levels":
        asked["criteria"] = list(question.options)
    return asked


def _openai_question(question: TypedQuestion) -> dict[str, Any]:
    asked = {"instructions": question.instructions}
    match question.kind:
        case "yes_no":
            return {"type": "predicate", **asked}
        case "choice":
            return {"type": "choice", **asked, "choices": [{"value": option} for option in question.options]}
        case "levels":
            return {"type": "score", **asked, "levels": [{"label": option} for option in question.options]}


def _as_system_one(answer: dict[str, Any]) -> dict[str, Any]:
    """Return one of OpenAI's answers in System One's form. A list that is malformed stays a list, and is refused."""
    if answer.get("type") == "predicate":
        return answer | {"type": "noul", "noul": answer.get("probability")}
    entries = answer.get("probabilities")
    if isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries):
        by_value = {str(entry.get("value")): entry.get("probability") for entry in entries}
        if len(by_value) == len(entries):
            legend = {str(entry.get("value")): entry["label"] for entry in entries if entry.get("label") is not None}
            return answer | {"probabilities": by_value, "legend": legend}
    return answer


def _input_tokens(total: Any, cache_read: Any = 0, cache_write: Any = 0) -> Tokens | None:
    counts = whole_counts(total, cache_read, cache_write)
    if counts is None:
        return None
    total, cache_read, cache_write = counts
    return tokens_if_plausible(Tokens(input=total, cache_read=cache_read, cache_write=cache_write), text="")
