"""OpenAI, Azure OpenAI and every server that speaks their chat API."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from evenhand.core.calls import Finish, Reply, Request, Tokens
from evenhand.core.errors import SettingsError
from evenhand.core.options import ModelOptions
from evenhand.providers.hosted import NO_KEY, HostedProvider

_CAPS = ("max_completion_tokens", "max_tokens")
_OPTIONAL = re.compile(r"max_completion_tokens|max_tokens|temperature|response_format|json_schema|json_object")
_TOO_LONG = re.compile(r"context.(length|window)|too (large|long)", re.IGNORECASE)
_DIAGNOSTICS = ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async")
_FINISHES: dict[str, Finish] = {"length": "length", "content_filter": "refusal"}


class OpenAIProvider(HostedProvider):
    vendor = "openai"
    accepts = HostedProvider.accepts | {"temperature"}
    key_variables = ("OPENAI_API_KEY",)
    url_variable = "OPENAI_BASE_URL"
    default_url = "https://api.openai.com/v1"

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        host = urlsplit(self.endpoint).hostname or ""
        # Some compatible servers, Ollama for one, ignore the newer name of the cap in silence. They get both.
        official = self.vendor == "azure" or host.endswith((".openai.com", ".azure.com"))
        self._caps: tuple[str, ...] = _CAPS[:1] if official else _CAPS
        # A whole address spares the SDK joining one for each call. Azure's client builds its own from the path.
        self._chat_url = ("" if self.vendor == "azure" else self.base_url.rstrip("/")) + "/chat/completions"
        self._temperature = True
        self._format: str | None = "json_schema"

    def body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.model,
            "messages": [{"role": message.role, "content": message.content} for message in request.messages],
            **dict.fromkeys(self._caps, request.max_tokens),
        }
        if self._temperature:
            body["temperature"] = request.temperature
        if request.schema and self._format:
            body["response_format"] = {"type": self._format}
            if self._format == "json_schema":
                body["response_format"]["json_schema"] = {"name": "reply", "strict": True, "schema": request.schema}
        return body

    def _connect(self) -> Any:
        import openai

        headers = self._sdk_headers("OPENAI_CUSTOM_HEADERS", openai.omit)
        if self._foreign:
            headers = {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit} | headers
        return openai.AsyncOpenAI(base_url=self.base_url, admin_api_key="", **self._client_options(headers))

    def _client_options(self, headers: Mapping[str, Any]) -> dict[str, Any]:
        import openai

        # The SDK's headers about this machine serve nobody here, and it handles each one several times a call.
        unsent = [f"X-Stainless-{name}" for name in _DIAGNOSTICS]
        return {
            "api_key": self.key or NO_KEY,
            "default_headers": {**dict.fromkeys(unsent, openai.omit), **headers},
            "max_retries": 0,
            "timeout": None,  # The gateway keeps the time.
            "http_client": openai.DefaultAioHttpClient(),
        }

    async def _post(self, body: dict[str, Any]) -> Any:
        # `post` spares the typed models of `chat.completions.create`, a good part of a call's CPU.
        return json.loads(await self.client.post(self._chat_url, body=body, cast_to=bytes))

    def _reply(self, data: Any) -> Reply:
        choice = data["choices"][0]
        message = choice.get("message") or {}
        finish: Finish = "refusal" if message.get("refusal") else _FINISHES.get(choice.get("finish_reason"), "stop")
        text = message.get("content") or ""
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text if part.get("type") == "text")
        if finish == "refusal":
            text = message.get("refusal") or "content_filter"
        return Reply(str(text), str(data.get("model") or self.model), _tokens(data.get("usage")), finish)

    def adapt(self, complaint: str, body: Mapping[str, Any]) -> bool:
        # What was sent decides the change, so that calls in flight together adapt only once.
        named = next((name for name in _OPTIONAL.findall(complaint) if name in body or "json" in name), None)
        if named is None or _TOO_LONG.search(complaint):
            return False
        if named == "temperature":
            self._temperature = False
        elif named in _CAPS:
            self._caps = tuple(cap for cap in _CAPS if cap != named)
        elif "response_format" not in body:
            return False
        elif self._format == body["response_format"]["type"]:
            self._format = "json_object" if self._format == "json_schema" else None
        return True


class AzureProvider(OpenAIProvider):
    """The model is the deployment's name."""

    vendor = "azure"
    accepts = OpenAIProvider.accepts | {"azure_endpoint", "api_version"}
    key_variables = ("AZURE_OPENAI_API_KEY",)

    def __init__(self, model: str, options: ModelOptions) -> None:
        endpoint = options.azure_endpoint or options.base_url or os.environ.get("AZURE_OPENAI_ENDPOINT")
        version = options.api_version or os.environ.get("OPENAI_API_VERSION")
        if not endpoint or not version:
            raise SettingsError(
                "Azure needs azure_endpoint and api_version, or AZURE_OPENAI_ENDPOINT and OPENAI_API_VERSION."
            )
        found = {
            "base_url": endpoint,
            "api_version": version,
            "api_key_env": options.api_key_env or self.key_variables[0],
        }
        super().__init__(model, options.model_copy(update=found))

    def _connect(self) -> Any:
        import openai

        options = self._client_options(self._sdk_headers("OPENAI_CUSTOM_HEADERS", openai.omit))
        return openai.AsyncAzureOpenAI(azure_endpoint=self.base_url, api_version=self.options.api_version, **options)


def _tokens(usage: Mapping[str, Any] | None) -> Tokens | None:
    if not usage or not usage.get("prompt_tokens") or usage.get("completion_tokens") is None:
        return None
    prompt = int(usage["prompt_tokens"])
    details = usage.get("prompt_tokens_details") or {}
    # OpenAI counts reasoning within the completion; some compatible servers count it only in the total.
    output = max(int(usage["completion_tokens"]), int(usage.get("total_tokens") or 0) - prompt)
    return Tokens(prompt, output, int(details.get("cached_tokens") or 0), int(details.get("cache_write_tokens") or 0))
