"""The provider for Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any, ClassVar

from evenhand.core.calls import BillingTerms, Reply, Request, Tokens
from evenhand.core.images import Image
from evenhand.llm.providers.finishes import finish_of
from evenhand.llm.providers.hosted import NO_KEY, REGIONAL_SURCHARGE, HostedProvider, deep_merge
from evenhand.llm.providers.token_counts import tokens_if_plausible, whole_counts
from evenhand.llm.providers.vision import MB, ImageLimits


class AnthropicProvider(HostedProvider):
    """A Claude model behind Anthropic's Messages API."""

    vendor = listed_as = "anthropic"
    has_batches = True
    efforts = ("low", "medium", "high", "xhigh", "max")
    key_variables: ClassVar[tuple[str, ...]] = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    url_variable = "ANTHROPIC_BASE_URL"
    default_url = "https://api.anthropic.com"
    headers_variable = "ANTHROPIC_CUSTOM_HEADERS"
    sdk_modules = ("anthropic",)
    image_limits = ImageLimits(request_bytes=32 * MB, image_bytes=10 * MB, side=8000, side_among_many=2000)
    _takes_cache_marks = True

    @property
    def marks_shared_text(self) -> bool:
        """Whether requests mark the text to cache. They do until the endpoint refuses the marks."""
        return self._takes_cache_marks

    @property
    def terms(self) -> BillingTerms:
        """The dearest terms: those in `extra_body`, and inference in the US, which may be a workspace's default."""
        extra_body = self.options.extra_body or {}
        cache_control = extra_body.get("cache_control")
        may_be_regional = self.vendor == "anthropic" and extra_body.get("inference_geo") != "global"
        return BillingTerms(
            tier="fast" if extra_body.get("speed") == "fast" else None,
            surcharge=REGIONAL_SURCHARGE if may_be_regional else 1.0,
            long_cache_writes=isinstance(cache_control, dict) and cache_control.get("ttl") == "1h",
        )

    def body(self, request: Request) -> dict[str, Any]:
        """Return a request in the form that the Messages API takes."""
        cache_mark = {"cache_control": {"type": "ephemeral"}} if self._takes_cache_marks else None
        messages = self._render_messages(request, cache_mark)
        turns = [message for message in messages if message["role"] != "system"]
        body: dict[str, Any] = {"model": self.model, "max_tokens": request.max_tokens, "messages": turns}
        system = [message["content"] for message in messages if message["role"] == "system" and message["content"]]
        if any(isinstance(content, list) for content in system):  # Only a block can carry a mark.
            body["system"] = _text_blocks(system)
        elif system:
            body["system"] = request.system
        if schema := self._enforceable_schema(request):
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        if effort := self.options.reasoning_effort:
            body = deep_merge(body, {"output_config": {"effort": effort}})
        return deep_merge(body, self.options.extra_body)

    def _image_part(self, image: Image) -> dict[str, Any]:
        if image.url:
            return {"type": "image", "source": {"type": "url", "url": image.url}}
        return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64()}}

    def _new_client(self) -> Any:
        import anthropic

        # Given no key, the SDK reads its own variables, and knows which of them is a bearer token.
        key: str | None = self.key or NO_KEY
        if self.key and self._usable_key_variables == self.key_variables and not self.options.api_key:
            key = None
        return anthropic.AsyncAnthropic(base_url=self.address.url, api_key=key, **self._client_options(anthropic.omit))

    def _new_http_client(self) -> Any:
        import anthropic

        return anthropic.DefaultAioHttpClient()

    async def _post(self, body: dict[str, Any]) -> Any:
        return await self.client.post("/v1/messages", body=body, cast_to=bytes)

    def _parse_reply(self, data: Any) -> Reply:
        text = "".join(block["text"] for block in data["content"] if block["type"] == "text")
        usage = data["usage"] if isinstance(data.get("usage"), dict) else {}
        tokens = _read_tokens(usage, text)
        tier = usage["speed"] if usage.get("speed") in ("fast", "standard") else None
        place = usage.get("inference_geo") or (self.options.extra_body or {}).get("inference_geo")
        surcharge = self.terms.surcharge if place == "us" else 1.0
        stop_reason = data.get("stop_reason")
        finish = finish_of(stop_reason)
        if finish == "broken":
            text = f"finish reason {stop_reason}"
        elif finish == "refusal":
            text = _explanation(data.get("stop_details")) or text or "it gave no reason."
        return Reply(text, str(data.get("model") or self.model), tokens, finish, tier=tier, surcharge=surcharge)

    def _has_schema(self, body: Mapping[str, Any]) -> bool:
        return "format" in body.get("output_config", {})

    def _adapt_to_vendor(self, complaint: str, body: Mapping[str, Any]) -> bool:
        if "cache_control" in complaint or "prompt caching" in complaint.lower():
            self._takes_cache_marks = False
            return True
        if self._has_schema(body) and ("output_config" in complaint or "output format" in complaint):
            self._takes_schemas = False
            return True
        return False


def _explanation(stop_details: object) -> str:
    """Return why Claude says that it refused, or "" if it does not say."""
    if not isinstance(stop_details, dict):
        return ""
    parts = [stop_details.get("category"), stop_details.get("explanation")]
    return ": ".join(str(part) for part in parts if part)


def _text_blocks(contents: list[Any]) -> list[dict[str, Any]]:
    """Return messages' contents, of which each is a text or a list of blocks, as one list of blocks."""
    blocks = []
    for content in contents:
        if isinstance(content, str):
            blocks.append({"type": "text", "text": content})
        else:
            blocks += content
    return blocks


def _read_tokens(usage: Mapping[str, Any], text: str) -> Tokens | None:
    writes = usage.get("cache_creation")
    counts = whole_counts(
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        usage.get("cache_read_input_tokens"),
        usage.get("cache_creation_input_tokens"),
        writes.get("ephemeral_1h_input_tokens") if isinstance(writes, dict) else None,
    )
    if counts is None:
        return None
    uncached, output, cache_read, cache_write, long_cache_write = counts
    tokens = Tokens(uncached + cache_read + cache_write, output, cache_read, cache_write, long_cache_write)
    return tokens_if_plausible(tokens, text)
