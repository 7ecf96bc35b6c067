"""Anthropic's Messages API."""

import json
from collections.abc import Mapping
from typing import Any

from evenhand.core.calls import Reply, Request, Tokens
from evenhand.providers.hosted import NO_KEY, HostedProvider


class AnthropicProvider(HostedProvider):
    vendor = "anthropic"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    url_variable = "ANTHROPIC_BASE_URL"
    default_url = "https://api.anthropic.com"
    sdk = ("anthropic",)

    def body(self, request: Request) -> dict[str, Any]:
        turns = [message for message in request.messages if message.role != "system"]
        body: dict[str, Any] = {
            "model": self.model,
            "max_tokens": request.max_tokens,
            "messages": [{"role": message.role, "content": message.content} for message in turns],
        }
        if request.system:
            body["system"] = request.system
        if request.schema and self._structured:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        return body

    def _connect(self) -> Any:
        import anthropic

        # Given no key, the SDK reads its own variables, and knows which of them is a bearer token.
        own_variables = self._variables == self.key_variables and not self.options.api_key
        return anthropic.AsyncAnthropic(
            base_url=self.base_url,
            api_key=None if own_variables else self.key or NO_KEY,
            default_headers=self._sdk_headers("ANTHROPIC_CUSTOM_HEADERS", anthropic.omit),
            max_retries=0,
            timeout=None,
            http_client=anthropic.DefaultAioHttpClient(),
        )

    async def _post(self, body: dict[str, Any]) -> Any:
        return json.loads(await self.client.post("/v1/messages", body=body, cast_to=bytes))

    def _reply(self, data: Any) -> Reply:
        text = "".join(block["text"] for block in data["content"] if block["type"] == "text")
        model, tokens = str(data.get("model") or self.model), _tokens(data.get("usage"))
        match stop := data["stop_reason"]:
            case "end_turn" | "stop_sequence":
                return Reply(text, model, tokens)
            case "max_tokens":
                return Reply(text, model, tokens, "length")
            case "refusal":
                return Reply(text or stop, model, tokens, "refusal")
            case _:
                return Reply(str(stop), model, tokens, "broken")

    def adapt(self, complaint: str, body: Mapping[str, Any]) -> bool:
        if "output_config" in body and any(name in complaint for name in ("output_config", "output format")):
            self._structured = False
            return True
        return False


def _tokens(usage: Mapping[str, Any] | None) -> Tokens | None:
    if not usage:
        return None
    read, written = (int(usage.get(f"cache_{kind}_input_tokens") or 0) for kind in ("read", "creation"))
    return Tokens(int(usage["input_tokens"]) + read + written, int(usage["output_tokens"]), read, written)
