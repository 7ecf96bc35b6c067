"""OpenAI and every server that speaks its chat API."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

from pydantic_core import to_json

from evenhand.core.calls import Finish, PriceListing, Reply, Request, Tokens
from evenhand.core.model_options import ModelOptions
from evenhand.llm.providers.failures import TOO_LONG, HttpError
from evenhand.llm.providers.hosted import NO_KEY, HostedProvider, believed, counted_tokens, merged

_PATH = "/chat/completions"
_CAPS = ("max_completion_tokens", "max_tokens")
_OPTIONAL = re.compile(r"max_completion_tokens|max_tokens|temperature|response_format|json_schema|json_object")
_DIAGNOSTICS = ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async")
_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "refusal"}
_PAID_CACHE_WRITES = re.compile(r"(ft:)?gpt-(5\.([6-9]|\d\d)|[6-9]|[1-24-9]\d)")  # From GPT-5.6. gpt-35 is Azure's 3.5.
_GROK_THINKS = re.compile(r"(^|[/.])grok-(?!.*non-reasoning)")
REGIONAL_SURCHARGE = 1.1
# The output cap of xAI's models and of Alibaba's hosted Qwen leaves out reasoning, so this much is set aside for it.
UNCAPPED_REASONING = 131_072


class OpenAIProvider(HostedProvider):
    vendor = listed_as = "openai"
    accepts = HostedProvider.accepts | {"temperature", "service_tier"}
    key_variables: ClassVar[tuple[str, ...]] = ("OPENAI_API_KEY",)
    url_variable = "OPENAI_BASE_URL"
    default_url = "https://api.openai.com/v1"
    headers_variable = "OPENAI_CUSTOM_HEADERS"

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        host = self.address.host
        if host.endswith(".api.openai.com"):
            self.listing = PriceListing("openai", surcharge=REGIONAL_SURCHARGE)
        # Some compatible servers ignore the newer name of the cap in silence. They get both.
        official = self.vendor == "azure" or host.endswith((".openai.com", ".azure.com"))
        self._caps: tuple[str, ...] = _CAPS[:1] if official else _CAPS
        # OpenAI's models refuse a temperature while they reason.
        self._temperature = options.reasoning_effort in (None, "none") or not re.match(r"gpt-\d|o\d", model)
        self._format: str | None = "json_schema"
        # None until a reply shows that this model charges for writes to its prompt cache.
        self._explicit_cache: bool | None = True if _PAID_CACHE_WRITES.match(model) else None
        self._thinks_beyond_cap = _GROK_THINKS.search(model) is not None or host.endswith(".aliyuncs.com")
        self._extra: dict[str, Any] = options.extra_body or {}

    @property
    def marks_shared_text(self) -> bool:
        return bool(self._explicit_cache)

    @property
    def uncapped(self) -> Tokens:
        thinks = self.options.reasoning_effort != "none" and self._extra.get("enable_thinking") is not False
        if not (thinks and self._thinks_beyond_cap):
            return super().uncapped
        limit = self._extra.get("thinking_budget")
        return replace(super().uncapped, output=limit if isinstance(limit, int) and limit > 0 else UNCAPPED_REASONING)

    def body(self, request: Request) -> dict[str, Any]:
        mark = {"prompt_cache_breakpoint": {"mode": "explicit"}} if self._explicit_cache else None
        body: dict[str, Any] = {
            "model": self.model,
            "messages": self._messages(request, mark),
            **dict.fromkeys(self._caps, request.max_tokens),
        }
        if self._temperature or request.exact_temperature or self.options.temperature is not None:
            body["temperature"] = request.temperature
        if effort := self.options.reasoning_effort:
            body |= self._effort(effort)
        if tier := self.options.service_tier:
            body["service_tier"] = tier
        if (schema := self._schema(request)) and self._format:
            body["response_format"] = {"type": self._format}
            if self._format == "json_schema":
                body["response_format"]["json_schema"] = {"name": "reply", "strict": True, "schema": schema}
        if self._explicit_cache:  # Or every long prompt would be written to the cache, at a quarter more.
            body["prompt_cache_options"] = {"mode": "explicit"}
        return merged(body, self._extra)

    def _effort(self, effort: str) -> dict[str, Any]:
        return {"reasoning_effort": effort}

    def _connect(self) -> Any:
        import openai

        return openai.AsyncOpenAI(
            base_url=self.address.url, api_key=self.key or NO_KEY, admin_api_key="", **self._client_options(openai.omit)
        )

    def _client_options(self, omit: object) -> dict[str, Any]:
        options = super()._client_options(omit)
        # The SDK's headers about this machine serve nobody here, and it handles each one several times a call.
        unsent = [f"X-Stainless-{name}" for name in _DIAGNOSTICS]
        if self.foreign or not self.own_vendor:
            unsent += ["OpenAI-Organization", "OpenAI-Project"]
        return options | {"default_headers": dict.fromkeys(unsent, omit) | options["default_headers"]}

    def _new_http(self) -> Any:
        import openai

        return openai.DefaultAioHttpClient()

    async def _post(self, body: dict[str, Any]) -> Any:
        import httpx2

        # `post` spares the typed models of `chat.completions.create`, a good part of a call's CPU.
        if self.options.client or self.options.api_version:  # Azure's client makes its address from the path and body.
            return await self.client.post(_PATH, body=body, cast_to=bytes)
        # Given a whole address, bytes and these options, the SDK has none to join, search or copy for each call.
        options = {"params": {}, "security": {"bearer_auth": True}}
        url, content = self.address.url + _PATH, to_json(body)
        return (await self.client.post(url, content=content, options=options, cast_to=httpx2.Response)).content

    def _reply(self, data: Any) -> Reply:
        choice = (data.get("choices") or [{}])[0]
        if (error := data.get("error") or choice.get("error")) or choice.get("finish_reason") == "error":
            code = str(error.get("code")) if isinstance(error, dict) else ""
            raise HttpError(int(code) if re.fullmatch(r"[45]\d\d", code) else 502, error or "The model failed.")
        message = data["choices"][0].get("message") or {}
        finish: Finish = "refusal" if message.get("refusal") else _FINISHES.get(choice.get("finish_reason"), "stop")
        text = message.get("content") or (_misplaced_json(message) if finish == "stop" else "")
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text if part.get("type") == "text")
        tokens = _tokens(data.get("usage"), text)
        if tokens and tokens.cache_write and self._explicit_cache is None and self.vendor in ("openai", "azure"):
            self._explicit_cache = True
        if finish == "refusal":
            text = message.get("refusal") or "content_filter"
        model, tier = str(data.get("model") or self.model), data.get("service_tier")
        return Reply(str(text), model, tokens, finish, tier=tier if isinstance(tier, str) else None)

    def _adapt(self, complaint: str, body: Mapping[str, Any]) -> bool:
        # What was sent decides the change, so that calls in flight together adapt only once.
        if "enable_thinking" in complaint and "enable_thinking" not in body:  # Qwen thinks only when it streams.
            self._extra = self._extra | {"enable_thinking": False}
            return True
        if "prompt_cache" in complaint and "prompt_cache_options" in body.keys() - self._extra.keys():
            self._explicit_cache = False
            return True
        named = next((name for name in _OPTIONAL.findall(complaint) if name in body or "json" in name), None)
        if named is None or (TOO_LONG.search(complaint) and named in _CAPS):
            return False
        if named == "temperature":
            self._temperature = False
        elif named in _CAPS:
            self._caps = tuple(cap for cap in _CAPS if cap != named)
        elif "response_format" not in body.keys() - self._extra.keys():
            return False
        elif self._format == body["response_format"]["type"]:
            self._format = "json_object" if self._format == "json_schema" else None
        return True


def _misplaced_json(message: Mapping[str, Any]) -> str:
    """LM Studio can give the whole answer as reasoning. Thoughts that only hold some JSON are no answer."""
    text = message.get("reasoning_content") or ""
    with suppress(ValueError):
        if isinstance(json.loads(text), dict):
            return str(text)
    return ""


def _tokens(usage: Any, text: str) -> Tokens | None:
    try:
        given, made = (usage.get(f"{part}_tokens_details") or {} for part in ("prompt", "completion"))
        counts = counted_tokens(
            *(usage["prompt_tokens"], usage["completion_tokens"], usage.get("total_tokens")),
            *(given.get("cached_tokens"), given.get("cache_write_tokens"), made.get("reasoning_tokens")),
        )
    except (AttributeError, KeyError):
        return None
    if counts is None:
        return None
    prompt, completion, total, read, written, reasoning = counts
    if 0 < total < prompt + completion:
        return None
    # OpenAI counts reasoning within the completion. Some compatible servers count it only in the total, or apart.
    output = max(completion + reasoning * (reasoning > completion), total - prompt)
    return believed(Tokens(prompt, output, read, written), text)
