"""The provider for OpenAI, and for every server that speaks its chat API."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

from pydantic_core import to_json

from evenhand.core.calls import Finish, ImageTokens, PriceListing, Provider, Reply, Request, Tokens
from evenhand.core.images import Image
from evenhand.core.model_options import ModelOptions
from evenhand.llm.providers.failures import TOO_LONG, HttpError
from evenhand.llm.providers.families import chat_image_tokens, is_openai_reasoner, reads_only_text
from evenhand.llm.providers.finishes import finish_of
from evenhand.llm.providers.hosted import NO_KEY, REGIONAL_SURCHARGE, HostedProvider, deep_merge
from evenhand.llm.providers.token_counts import tokens_if_plausible, whole_counts
from evenhand.llm.providers.vision import MB, ImageLimits

_PATH = "/chat/completions"
# The newer and the older name of the output cap.
_CAP_NAMES = ("max_completion_tokens", "max_tokens")
_DROPPABLE_PARAMETER = re.compile(
    r"max_completion_tokens|max_tokens|temperature|response_format|json_schema|json_object"
)
_DIAGNOSTIC_HEADERS = ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async")
_PAID_CACHE_WRITES = re.compile(r"(ft:)?gpt-(5\.([6-9]|\d\d)|[6-9]|[1-24-9]\d)")  # From GPT-5.6. gpt-35 is Azure's 3.5.
_GROK_THINKS = re.compile(r"(^|[/.])grok-(?!.*non-reasoning)")
# Azure lists the price of a global deployment. Others cost up to this much more, and no reply says which kind it is.
AZURE_SURCHARGE = 1.2
# The output cap of xAI's models and of Alibaba's hosted Qwen leaves out reasoning, so this much is set aside for it.
UNCAPPED_REASONING = 131_072


class OpenAIProvider(HostedProvider):
    """A model behind OpenAI's chat completions API, or behind a server that is compatible with it."""

    vendor = listed_as = "openai"
    has_batches = True
    accepts = HostedProvider.accepts | {"temperature", "service_tier"}
    key_variables: ClassVar[tuple[str, ...]] = ("OPENAI_API_KEY",)
    url_variable = "OPENAI_BASE_URL"
    default_url = "https://api.openai.com/v1"
    headers_variable = "OPENAI_CUSTOM_HEADERS"
    image_limits = ImageLimits(request_bytes=50 * MB)

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        host = self.address.host
        if host.endswith(".api.openai.com"):
            self.listing = PriceListing("openai", surcharge=REGIONAL_SURCHARGE)
        on_azure = self.vendor == "azure" or host.endswith(".azure.com")
        if on_azure:
            self.listing = PriceListing(self.listed_as, self.address.url, AZURE_SURCHARGE)
        # Some compatible servers ignore the newer name of the cap in silence. They get both.
        is_official = on_azure or host.endswith(".openai.com")
        refuses_older_name = is_openai_reasoner(model) and not self.foreign
        self._cap_names: tuple[str, ...] = _CAP_NAMES[:1] if is_official or refuses_older_name else _CAP_NAMES
        self._takes_json_mode = True
        # Whether to mark what is cached. It is None until the model is known to charge for writes to its prompt cache.
        self._explicit_cache: bool | None = True if _PAID_CACHE_WRITES.match(model) else None
        self._thinks_beyond_cap = _GROK_THINKS.search(model) is not None or host.endswith(".aliyuncs.com")
        self._extra_body: dict[str, Any] = options.extra_body or {}

    @property
    def marks_shared_text(self) -> bool:
        """Whether requests mark the text to cache, as they do for a model that charges for cache writes."""
        return bool(self._explicit_cache)

    @property
    def uncapped(self) -> Tokens:
        """The most that it can bill beyond the text and the cap, with the reasoning that some caps leave out."""
        thinks = self.options.reasoning_effort != "none" and self._extra_body.get("enable_thinking") is not False
        if not (thinks and self._thinks_beyond_cap):
            return super().uncapped
        thinking_budget = self._extra_body.get("thinking_budget")
        if isinstance(thinking_budget, int) and thinking_budget > 0:
            return replace(super().uncapped, output=thinking_budget)
        return replace(super().uncapped, output=UNCAPPED_REASONING)

    def check_images(self, images: Sequence[Image]) -> None:
        """Also raise `InputError` if the model is one of OpenAI's that read only text."""
        if reads_only_text(self.model):
            Provider.check_images(self, images)
        super().check_images(images)

    def image_tokens(self, image: Image) -> ImageTokens:
        """Return the tokens that an image is billed as, by a model that may be anyone's."""
        return chat_image_tokens(self.model, image)

    def _image_part(self, image: Image) -> dict[str, Any]:
        # Without a `detail`, the newer models read an image at its own size, for up to 36,000 tokens.
        return {"type": "image_url", "image_url": {"url": image.as_url(), "detail": "high"}}

    def body(self, request: Request) -> dict[str, Any]:
        """Return a request in the form that the chat completions API takes."""
        cache_mark = {"prompt_cache_breakpoint": {"mode": "explicit"}} if self._explicit_cache else None
        body: dict[str, Any] = {
            "model": self.model,
            "messages": self._render_messages(request, cache_mark),
            **dict.fromkeys(self._cap_names, request.max_tokens),
            **self._temperature_field(request),
        }
        if effort := self.options.reasoning_effort:
            body |= self._effort_fields(effort)
        if tier := self.options.service_tier:
            body["service_tier"] = tier
        if schema := self._enforceable_schema(request):
            json_schema = {"name": "reply", "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
        elif request.schema and self._takes_json_mode:
            body["response_format"] = {"type": "json_object"}
        if self._explicit_cache:  # Or every long prompt would be written to the cache, at a quarter more.
            body["prompt_cache_options"] = {"mode": "explicit"}
        return deep_merge(body, self._extra_body)

    def _effort_fields(self, effort: str) -> dict[str, Any]:
        return {"reasoning_effort": effort}

    def _new_client(self) -> Any:
        import openai

        return openai.AsyncOpenAI(
            base_url=self.address.url, api_key=self.key or NO_KEY, admin_api_key="", **self._client_options(openai.omit)
        )

    def _client_options(self, omit: object) -> dict[str, Any]:
        options = super()._client_options(omit)
        # The SDK's headers about this machine serve nobody here, and it handles each one several times a call.
        unsent = [f"X-Stainless-{name}" for name in _DIAGNOSTIC_HEADERS]
        if self.foreign or not self.uses_own_sdk:
            unsent += ["OpenAI-Organization", "OpenAI-Project"]
        return options | {"default_headers": dict.fromkeys(unsent, omit) | options["default_headers"]}

    def _new_http_client(self) -> Any:
        import openai

        return openai.DefaultAioHttpClient()

    async def _post(self, body: dict[str, Any]) -> Any:
        import httpx2

        # `post` spares the typed models of `chat.completions.create`, a good part of a call's CPU.
        if self.options.client or self.options.api_version:  # Azure's client makes its address from the path and body.
            return await self.client.post(_PATH, body=body, cast_to=bytes)
        # Given a whole address, bytes and these options, the SDK has none to join, search or copy for each call.
        options = {"params": {}, "security": {"bearer_auth": True}}
        url = self.address.url + _PATH
        response = await self.client.post(url, content=to_json(body), options=options, cast_to=httpx2.Response)
        return response.content

    def _parse_reply(self, data: Any) -> Reply:
        raise_error_in_body(data)
        choice = data["choices"][0]
        message = choice.get("message") or {}
        finish_reason = choice.get("finish_reason")
        finish: Finish = "refusal" if message.get("refusal") else finish_of(finish_reason)
        text = message.get("content") or ""
        if not text and finish == "stop":
            text = _json_in_reasoning(message)
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text if part.get("type") == "text")
        tokens = _read_tokens(data.get("usage"), text)
        if tokens and tokens.cache_write and self._explicit_cache is None and self.vendor in ("openai", "azure"):
            self._explicit_cache = True
        if finish == "refusal":
            text = message.get("refusal") or finish_reason
        elif finish == "broken":
            text = f"finish reason {finish_reason}"
        model = str(data.get("model") or self.model)
        tier = data.get("service_tier")
        return Reply(str(text), model, tokens, finish, tier=tier if isinstance(tier, str) else None)

    def _has_schema(self, body: Mapping[str, Any]) -> bool:
        is_the_users = "json_schema" in self._extra_body.get("response_format", {})
        return "json_schema" in body.get("response_format", {}) and not is_the_users

    def _adapt_to_vendor(self, complaint: str, body: Mapping[str, Any]) -> bool:
        # What was sent decides the change, so that calls in flight together adapt only once.
        added_by_us = body.keys() - self._extra_body.keys()
        if "enable_thinking" in complaint and "enable_thinking" not in body:  # Qwen thinks only when it streams.
            self._extra_body = self._extra_body | {"enable_thinking": False}
            return True
        if "prompt_cache" in complaint and "prompt_cache_options" in added_by_us:
            self._explicit_cache = False
            return True
        mentioned = _DROPPABLE_PARAMETER.findall(complaint)
        refused = next((name for name in mentioned if name in body or "json" in name), None)
        if refused is None:
            return False
        if refused == "temperature":
            self._sends_temperature = False
            return True
        if refused in _CAP_NAMES:
            if TOO_LONG.search(complaint):  # The complaint is about the cap's value, and not about its name.
                return False
            self._cap_names = tuple(name for name in _CAP_NAMES if name != refused)
            return True
        if "response_format" not in added_by_us:
            return False
        if self._has_schema(body):  # It is told to use JSON mode instead.
            self._takes_schemas = False
        else:
            self._takes_json_mode = False
        return True


def raise_error_in_body(data: Any) -> None:
    """Raise `HttpError` if a response of status 200 holds an error, as a gateway's may."""
    choice = (data.get("choices") or [{}])[0]
    error = data.get("error") or choice.get("error")
    if error or choice.get("finish_reason") == "error":
        code = str(error.get("code")) if isinstance(error, dict) else ""
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
        raise HttpError(status, error or "The model failed.")


def _json_in_reasoning(message: Mapping[str, Any]) -> str:
    """Return a message's reasoning if all of it is one JSON object, and else "".

    LM Studio can give the whole answer as reasoning. Thoughts that merely hold some JSON are no answer.
    """
    text = message.get("reasoning_content") or ""
    with suppress(ValueError):
        if isinstance(json.loads(text), dict):
            return str(text)
    return ""


def _read_tokens(usage: Any, text: str) -> Tokens | None:
    try:
        prompt_details = usage.get("prompt_tokens_details") or {}
        completion_details = usage.get("completion_tokens_details") or {}
        counts = whole_counts(
            usage["prompt_tokens"],
            usage["completion_tokens"],
            usage.get("total_tokens"),
            prompt_details.get("cached_tokens"),
            prompt_details.get("cache_write_tokens"),
            completion_details.get("reasoning_tokens"),
        )
    except (AttributeError, KeyError):
        return None
    if counts is None:
        return None
    prompt, completion, total, cache_read, cache_write, reasoning = counts
    if 0 < total < prompt + completion:
        return None
    # OpenAI counts reasoning within the completion. Some compatible servers count it apart, or only in the total.
    output = completion + reasoning if reasoning > completion else completion
    output = max(output, total - prompt)
    return tokens_if_plausible(Tokens(prompt, output, cache_read, cache_write), text)
