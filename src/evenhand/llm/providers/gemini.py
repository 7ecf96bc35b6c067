"""The provider for Google's Gemini API."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import urlencode

from evenhand.core.calls import Finish, Reply, Request, Tokens
from evenhand.core.credentials import Address
from evenhand.core.errors import SettingsError
from evenhand.core.images import Image
from evenhand.core.model_options import ModelOptions
from evenhand.llm.providers.families import is_gemini_3_or_later
from evenhand.llm.providers.hosted import NO_KEY, HostedProvider
from evenhand.llm.providers.token_counts import tokens_if_plausible, whole_counts
from evenhand.llm.providers.user_clients import private_part
from evenhand.llm.providers.vision import MB, ImageLimits
from evenhand.llm.providers.wire import guarded

_NOT_A_REFUSAL = (None, "OTHER", "FINISH_REASON_UNSPECIFIED", "MALFORMED_RESPONSE", "MALFORMED_FUNCTION_CALL")
_FINISHES: dict[str | None, Finish] = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"}
_TIERS = {"auto": "unspecified", "default": "standard"}
# Before Gemini 3, thinking has a budget in tokens rather than a level.
_THINKING_BUDGETS = {"none": 0, "minimal": 512, "low": 1024, "medium": 8192, "high": 24576}


class GeminiProvider(HostedProvider):
    """A model behind Google's Gemini API."""

    vendor = "gemini"
    has_batches = True
    listed_as = "google"
    accepts = HostedProvider.accepts | {"temperature", "service_tier"}
    efforts = (*_THINKING_BUDGETS, "xhigh")
    key_variables: ClassVar[tuple[str, ...]] = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    default_url = "https://generativelanguage.googleapis.com"
    sdk_modules = ("google.genai",)
    image_limits = ImageLimits(request_bytes=20 * MB, takes_urls=False, takes_gifs=False)

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        self._config: dict[str, Any] = {}
        if options.reasoning_effort:
            self._config["thinking_config"] = self._thinking_config(options.reasoning_effort)
        if options.service_tier:
            self._config |= self._tier_config(options.service_tier)

    def body(self, request: Request) -> dict[str, Any]:
        """Return a request as the arguments of the SDK's `generate_content`."""
        config = self._config | {"max_output_tokens": request.max_tokens} | self._temperature_field(request)
        if request.system and self._takes_system_role:
            config["system_instruction"] = request.system
        if schema := self._enforceable_schema(request):
            config |= {"response_mime_type": "application/json", "response_json_schema": schema}
        contents = [
            {"role": "user" if message["role"] == "user" else "model", "parts": _parts(message["content"])}
            for message in self._render_messages(request)
            if message["role"] != "system"
        ]
        return {"model": self.model, "contents": contents, "config": config}

    def _image_part(self, image: Image) -> dict[str, Any]:
        return {"inline_data": {"mime_type": image.media_type, "data": image.base64()}}

    def _thinking_config(self, effort: str) -> dict[str, Any]:
        if effort == "none" and is_gemini_3_or_later(self.model):
            raise SettingsError(f"{self.name} cannot have its thinking turned off. Give it a reasoning_effort of low.")
        takes_budget = effort == "none" or re.search(r"gemini-2\.", self.model)
        if not takes_budget:
            return {"thinking_level": effort.upper()}
        if effort not in _THINKING_BUDGETS:
            raise SettingsError(f"{self.name} takes no reasoning_effort above high.")
        return {"thinking_budget": _THINKING_BUDGETS[effort]}

    def _tier_config(self, tier: str) -> dict[str, Any]:
        return {"service_tier": _TIERS.get(tier, tier)}

    def _new_client(self) -> Any:
        from google.genai import types

        http_options = types.HttpOptions(base_url=self._base_url(), headers=self._headers)
        return self._build_client(self._http_client(), http_options, self._sign_in_options())

    def _base_url(self) -> str:
        url, query = self.address.url, self.address.query
        return f"{url}?{urlencode(query)}" if query else url

    def _sign_in_options(self) -> dict[str, Any]:
        return {"vertexai": False, "api_key": self.key or NO_KEY}

    def _inspect_client(self, client: Any) -> tuple[Address, Mapping[str, Any]]:
        options = private_part(client, "_api_client._http_options")
        if options.aiohttp_client:
            raise SettingsError("A client with its own aiohttp_client cannot be used. Give it an httpx_async_client.")
        return Address.of(options.base_url), options.headers

    def _copy_client(self, client: Any) -> Any:
        """Return a new client with the sign-in and options of the user's, because this SDK cannot copy one."""
        import httpx2

        api = private_part(client, "_api_client")
        options = private_part(client, "_api_client._http_options")
        if options.httpx_async_client:
            http_client = guarded(options.httpx_async_client)
        elif options.async_client_args:
            http_client = guarded(httpx2.AsyncClient(**private_part(client, "_api_client._async_httpx_client_args")))
        else:
            http_client = self._http_client()
        sign_in = {"vertexai": bool(api.vertexai), "api_key": api.api_key}
        if api.vertexai:
            credentials = private_part(client, "_api_client._credentials")
            sign_in |= {"project": api.project, "location": api.location, "credentials": credentials}
        return self._build_client(http_client, options, sign_in)

    def _build_client(self, http_client: Any, options: Any, sign_in: Mapping[str, Any]) -> Any:
        from google.genai import Client, types

        # Without `retry_options`, the SDK resends a dropped request by itself, outside the budget.
        no_retries = types.HttpRetryOptions(attempts=1)
        overrides = {"httpx_async_client": http_client, "retry_options": no_retries, "timeout": None}
        return Client(http_options=options.model_copy(update=overrides), **sign_in)

    def _new_http_client(self) -> Any:
        import openai

        # This is an httpx client on top of aiohttp. When Google's SDK uses aiohttp directly, it takes no hooks.
        return openai.DefaultAioHttpClient()

    async def _post(self, body: dict[str, Any]) -> Any:
        # Either of these automatic features would make further calls, outside the budget.
        config = body["config"] | {"automatic_function_calling": {"disable": True}, "automatic_continuation": False}
        if extra := self.options.extra_body:
            config["http_options"] = config.get("http_options", {}) | {"extra_body": extra}
        return await self.client.aio.models.generate_content(**body | {"config": config})

    def _parse_reply(self, data: Any) -> Reply:
        text, finish = _text_and_finish(data)
        tokens = tier = None
        if usage := data.usage_metadata:
            tokens = _read_tokens(usage, text if finish == "stop" else "")
            # The Gemini API says "flex", and Vertex "ON_DEMAND_FLEX".
            if served_in := usage.service_tier or usage.traffic_type:
                tier = served_in.value.lower().removeprefix("on_demand_")
        return Reply(text, data.model_version or self.model, tokens, finish, tier=tier)

    def _has_schema(self, body: Mapping[str, Any]) -> bool:
        return "response_json_schema" in body.get("config", {})

    def _adapt_to_vendor(self, complaint: str, body: Mapping[str, Any]) -> bool:
        folded = complaint.lower().replace("_", "").replace(" ", "")
        if "temperature" in folded and "temperature" in body.get("config", {}):
            self._sends_temperature = False
            return True
        refuses_schema = any(name in folded for name in ("responsemimetype", "jsonmode"))
        if refuses_schema and self._has_schema(body):
            self._takes_schemas = False
            return True
        return False


def _parts(content: str | list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return a message's content as Gemini's parts, which have no `type`."""
    if isinstance(content, str):
        return [{"text": content}]
    return [{"text": part["text"]} if "text" in part else part for part in content]


def _text_and_finish(response: Any) -> tuple[str, Finish]:
    """Return a response's text and how it ended. For a refusal or a broken reply, the text is the cause."""
    if response.prompt_feedback and response.prompt_feedback.block_reason:
        return response.prompt_feedback.block_reason.value, "refusal"
    if not response.candidates:
        return "no candidates", "broken"
    candidate = response.candidates[0]
    reason = candidate.finish_reason.value if candidate.finish_reason else None
    if reason not in _FINISHES:
        return f"finish reason {reason}", "broken" if reason in _NOT_A_REFUSAL else "refusal"
    parts = candidate.content.parts if candidate.content else None
    text = "".join(part.text or "" for part in parts or () if not part.thought)
    return text, _FINISHES[reason]


def _read_tokens(usage: Any, text: str) -> Tokens | None:
    counts = whole_counts(
        usage.prompt_token_count,
        usage.tool_use_prompt_token_count,
        usage.candidates_token_count,
        usage.thoughts_token_count,
        usage.cached_content_token_count,
        usage.total_token_count,
    )
    if counts is None:
        return None
    prompt, tools, answer, thoughts, cache_read, total = counts
    if 0 < total < prompt + answer:
        return None
    output = max(answer + thoughts, total - prompt - tools)
    return tokens_if_plausible(Tokens(prompt + tools, output, cache_read), text)
