"""Google's Gemini API."""

from collections.abc import Mapping
from typing import Any

from evenhand.core.calls import Reply, Request, Tokens
from evenhand.providers.hosted import NO_KEY, HostedProvider

_NOT_A_REFUSAL = (None, "OTHER", "FINISH_REASON_UNSPECIFIED", "MALFORMED_RESPONSE", "MALFORMED_FUNCTION_CALL")


class GeminiProvider(HostedProvider):
    vendor = "gemini"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    default_url = "https://generativelanguage.googleapis.com"
    sdk = ("google.genai",)

    def body(self, request: Request) -> dict[str, Any]:
        config: dict[str, Any] = {"max_output_tokens": request.max_tokens}
        if request.system:
            config["system_instruction"] = request.system
        if request.schema and self._structured:
            config |= {"response_mime_type": "application/json", "response_json_schema": request.schema}
        contents = [
            {"role": "user" if message.role == "user" else "model", "parts": [{"text": message.content}]}
            for message in request.messages
            if message.role != "system"
        ]
        return {"model": self.model, "contents": contents, "config": config}

    def _connect(self) -> Any:
        from google.genai import Client, types

        # Without `retry_options`, the SDK resends a dropped request by itself, outside the budget.
        options = types.HttpOptions(
            base_url=self.base_url, headers=self._headers, retry_options=types.HttpRetryOptions(attempts=1)
        )
        return _Client(Client(vertexai=False, api_key=self.key or NO_KEY, http_options=options))

    async def _post(self, body: dict[str, Any]) -> Any:
        config = body["config"] | {"automatic_function_calling": {"disable": True}}
        return await self.client.aio.models.generate_content(**body | {"config": config})

    def _reply(self, data: Any) -> Reply:
        model, tokens = data.model_version or self.model, _tokens(data.usage_metadata)
        if data.prompt_feedback and data.prompt_feedback.block_reason:
            return Reply(data.prompt_feedback.block_reason.value, model, tokens, "refusal")
        if not data.candidates:
            return Reply("no candidates", model, tokens, "broken")
        candidate = data.candidates[0]
        parts = (candidate.content and candidate.content.parts) or []
        text = "".join(part.text or "" for part in parts if not part.thought)
        match finish := candidate.finish_reason and candidate.finish_reason.value:
            case "STOP":
                return Reply(text, model, tokens)
            case "MAX_TOKENS":
                return Reply(text, model, tokens, "length")
            case _:
                return Reply(
                    f"finish reason {finish}", model, tokens, "broken" if finish in _NOT_A_REFUSAL else "refusal"
                )

    def adapt(self, complaint: str, body: Mapping[str, Any]) -> bool:
        plain = complaint.lower().replace("_", "").replace(" ", "")
        named = any(name in plain for name in ("responsejsonschema", "responsemimetype", "jsonmode"))
        if named and "response_json_schema" in body.get("config", {}):
            self._structured = False
            return True
        return False


class _Client:
    """Keeps the SDK's client alive, which closes itself when collected, and closes like the others."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self.aio = client.aio

    async def close(self) -> None:
        await self.aio.aclose()


def _tokens(usage: Any) -> Tokens | None:
    if usage is None or not usage.prompt_token_count:
        return None
    output = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
    return Tokens(usage.prompt_token_count, output, usage.cached_content_token_count or 0)
