"""Google's Gemini API."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import urlencode

from evenhand.core.calls import Finish, Reply, Request, Tokens
from evenhand.core.credentials import Address
from evenhand.core.errors import SettingsError
from evenhand.core.model_options import ModelOptions
from evenhand.llm.providers.hosted import NO_KEY, HostedProvider, believed, counted_tokens
from evenhand.llm.providers.wire import guarded

_NOT_A_REFUSAL = (None, "OTHER", "FINISH_REASON_UNSPECIFIED", "MALFORMED_RESPONSE", "MALFORMED_FUNCTION_CALL")
_FINISHES: dict[str | None, Finish] = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"}
_TIERS = {"auto": "unspecified", "default": "standard"}
# Before Gemini 3, thinking has a budget in tokens rather than a level.
_BUDGETS = {"none": 0, "minimal": 512, "low": 1024, "medium": 8192, "high": 24576}


class GeminiProvider(HostedProvider):
    vendor, listed_as = "gemini", "google"
    accepts = HostedProvider.accepts | {"temperature", "service_tier"}
    efforts = (*_BUDGETS, "xhigh")
    key_variables: ClassVar[tuple[str, ...]] = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    default_url = "https://generativelanguage.googleapis.com"
    sdk = ("google.genai",)

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        self._config: dict[str, Any] = {}
        if effort := options.reasoning_effort:
            by_budget = effort == "none" or re.search(r"gemini-2\.", model)
            if by_budget and effort not in _BUDGETS:
                raise SettingsError(f"{self.name} takes no reasoning_effort above high.")
            thinking = {"thinking_budget": _BUDGETS[effort]} if by_budget else {"thinking_level": effort.upper()}
            self._config["thinking_config"] = thinking
        if tier := options.service_tier:
            self._config |= self._tier(tier)

    def body(self, request: Request) -> dict[str, Any]:
        config = self._config | {"max_output_tokens": request.max_tokens, "temperature": request.temperature}
        if request.system and self._system_role:
            config["system_instruction"] = request.system
        if schema := self._schema(request):
            config |= {"response_mime_type": "application/json", "response_json_schema": schema}
        contents = [
            {"role": "user" if message["role"] == "user" else "model", "parts": [{"text": message["content"]}]}
            for message in self._messages(request)
            if message["role"] != "system"
        ]
        return {"model": self.model, "contents": contents, "config": config}

    def _tier(self, tier: str) -> dict[str, Any]:
        return {"service_tier": _TIERS.get(tier, tier)}

    def _connect(self) -> Any:
        from google.genai import types

        url = "?".join(filter(None, [self.address.url, urlencode(self.address.query)]))
        return self._client_on(self._http(), types.HttpOptions(base_url=url, headers=self._headers), self._sign_in())

    def _sign_in(self) -> dict[str, Any]:
        return {"vertexai": False, "api_key": self.key or NO_KEY}

    def _inspect(self, client: Any) -> tuple[Address, Mapping[str, Any]]:
        options = client._api_client._http_options
        if options.aiohttp_client:
            raise SettingsError("A client with its own aiohttp_client cannot be used. Give it an httpx_async_client.")
        return Address.of(options.base_url), options.headers

    def _borrow(self, client: Any) -> Any:
        """This SDK has no way to copy a client, so one is made with the same sign-in and options."""
        import httpx2

        api = client._api_client
        options = api._http_options
        special = options.httpx_async_client or (
            options.async_client_args and httpx2.AsyncClient(**api._async_httpx_client_args)
        )
        sign_in = {"vertexai": bool(api.vertexai), "api_key": api.api_key}
        if api.vertexai:
            sign_in |= {"project": api.project, "location": api.location, "credentials": api._credentials}
        return self._client_on(guarded(special) if special else self._http(), options, sign_in)

    def _client_on(self, http: Any, options: Any, sign_in: Mapping[str, Any]) -> Any:
        from google.genai import Client, types

        # Without `retry_options`, the SDK resends a dropped request by itself, outside the budget.
        ours = {"httpx_async_client": http, "retry_options": types.HttpRetryOptions(attempts=1), "timeout": None}
        return Client(http_options=options.model_copy(update=ours), **sign_in)

    def _new_http(self) -> Any:
        import openai

        return openai.DefaultAioHttpClient()  # An httpx client on aiohttp. On its own aiohttp, this SDK takes no hooks.

    async def _post(self, body: dict[str, Any]) -> Any:
        # Either would make further calls, outside the budget.
        config = body["config"] | {"automatic_function_calling": {"disable": True}, "automatic_continuation": False}
        if extra := self.options.extra_body:
            config["http_options"] = config.get("http_options", {}) | {"extra_body": extra}
        return await self.client.aio.models.generate_content(**body | {"config": config})

    def _reply(self, data: Any) -> Reply:
        finish: Finish
        if data.prompt_feedback and data.prompt_feedback.block_reason:
            text, finish = data.prompt_feedback.block_reason.value, "refusal"
        elif not data.candidates:
            text, finish = "no candidates", "broken"
        elif (reason := data.candidates[0].finish_reason and data.candidates[0].finish_reason.value) in _FINISHES:
            parts = (data.candidates[0].content and data.candidates[0].content.parts) or []
            text, finish = "".join(part.text or "" for part in parts if not part.thought), _FINISHES[reason]
        else:
            text, finish = f"finish reason {reason}", "broken" if reason in _NOT_A_REFUSAL else "refusal"
        usage = data.usage_metadata
        tokens = usage and _tokens(usage, text if finish == "stop" else "")
        # The Gemini API says "flex", and Vertex "ON_DEMAND_FLEX".
        served = usage and (usage.service_tier or usage.traffic_type)
        tier = served.value.lower().removeprefix("on_demand_") if served else None
        return Reply(text, data.model_version or self.model, tokens, finish, tier=tier)

    def _adapt(self, complaint: str, body: Mapping[str, Any]) -> bool:
        plain = complaint.lower().replace("_", "").replace(" ", "")
        named = any(name in plain for name in ("responsejsonschema", "responsemimetype", "jsonmode"))
        if named and "response_json_schema" in body.get("config", {}):
            self._largest_schema = 0
            return True
        return False


def _tokens(usage: Any, text: str) -> Tokens | None:
    kinds = ("prompt", "tool_use_prompt", "candidates", "thoughts", "cached_content", "total")
    if (counts := counted_tokens(*(getattr(usage, f"{kind}_token_count") for kind in kinds))) is None:
        return None
    prompt, tools, answer, thoughts, read, total = counts
    if 0 < total < prompt + answer:
        return None
    return believed(Tokens(prompt + tools, max(answer + thoughts, total - prompt - tools), read), text)
