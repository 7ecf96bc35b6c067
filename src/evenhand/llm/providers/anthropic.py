"""Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any, ClassVar

from evenhand.core.calls import Finish, Reply, Request, Tokens
from evenhand.llm.providers.hosted import NO_KEY, HostedProvider, believed, counted_tokens, merged

_FINISHES: dict[str, Finish] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "refusal": "refusal",
}


class AnthropicProvider(HostedProvider):
    vendor = listed_as = "anthropic"
    efforts = ("low", "medium", "high", "xhigh", "max")
    key_variables: ClassVar[tuple[str, ...]] = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    url_variable = "ANTHROPIC_BASE_URL"
    default_url = "https://api.anthropic.com"
    headers_variable = "ANTHROPIC_CUSTOM_HEADERS"
    sdk = ("anthropic",)
    _caches = True

    @property
    def marks_shared_text(self) -> bool:
        return self._caches

    def body(self, request: Request) -> dict[str, Any]:
        messages = self._messages(request, {"cache_control": {"type": "ephemeral"}} if self._caches else None)
        turns = [each for each in messages if each["role"] != "system"]
        body: dict[str, Any] = {"model": self.model, "max_tokens": request.max_tokens, "messages": turns}
        if system := [each["content"] for each in messages if each["role"] == "system" and each["content"]]:
            parts = ([{"type": "text", "text": each}] if isinstance(each, str) else each for each in system)
            marked = any(isinstance(each, list) for each in system)
            body["system"] = [part for each in parts for part in each] if marked else request.system
        if schema := self._schema(request):
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        if effort := self.options.reasoning_effort:
            body = merged(body, {"output_config": {"effort": effort}})
        return merged(body, self.options.extra_body)

    def _connect(self) -> Any:
        import anthropic

        # Given no key, the SDK reads its own variables, and knows which of them is a bearer token.
        own_variables = self.key and self._variables == self.key_variables and not self.options.api_key
        key = None if own_variables else self.key or NO_KEY
        return anthropic.AsyncAnthropic(base_url=self.address.url, api_key=key, **self._client_options(anthropic.omit))

    def _new_http(self) -> Any:
        import anthropic

        return anthropic.DefaultAioHttpClient()

    async def _post(self, body: dict[str, Any]) -> Any:
        return await self.client.post("/v1/messages", body=body, cast_to=bytes)

    def _reply(self, data: Any) -> Reply:
        text = "".join(block["text"] for block in data["content"] if block["type"] == "text")
        usage = data["usage"] if isinstance(data.get("usage"), dict) else {}
        tokens, tier = _tokens(usage, text), "fast" if usage.get("speed") == "fast" else None
        finish = _FINISHES.get(stop := data["stop_reason"], "broken")
        if finish == "broken" or (finish == "refusal" and not text):
            text = str(stop)
        return Reply(text, str(data.get("model") or self.model), tokens, finish, tier=tier)

    def _adapt(self, complaint: str, body: Mapping[str, Any]) -> bool:
        if "cache_control" in complaint or "prompt caching" in complaint.lower():
            self._caches = False
            return True
        if "format" in body.get("output_config", {}) and any(
            name in complaint for name in ("output_config", "output format")
        ):
            self._largest_schema = 0
            return True
        return False


def _tokens(usage: Mapping[str, Any], text: str) -> Tokens | None:
    kinds = ("input", "output", "cache_read_input", "cache_creation_input")
    if (counts := counted_tokens(*(usage.get(f"{kind}_tokens") for kind in kinds))) is None:
        return None
    fresh, output, read, written = counts
    return believed(Tokens(fresh + read + written, output, read, written), text)
