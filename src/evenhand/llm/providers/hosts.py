"""Clouds and gateways. Each serves one of the three vendors' APIs, with its own address and sign-in."""

import os
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import urlsplit

from evenhand.core.calls import PriceListing, Reply
from evenhand.core.errors import SettingsError, require_extra
from evenhand.core.model_options import ModelOptions
from evenhand.llm.providers.anthropic import AnthropicProvider
from evenhand.llm.providers.gemini import GeminiProvider
from evenhand.llm.providers.hosted import NO_KEY, HostedProvider
from evenhand.llm.providers.openai import REGIONAL_SURCHARGE, OpenAIProvider

OLLAMA_PORT = 11434


class AzureProvider(OpenAIProvider):
    """The model is the deployment's name. Without an `api_version` it uses the v1 API, which is OpenAI's own."""

    vendor = listed_as = "azure"
    accepts = OpenAIProvider.accepts | {"azure_endpoint", "api_version"}
    key_variables = ("AZURE_OPENAI_API_KEY",)
    own_vendor = False

    def __init__(self, model: str, options: ModelOptions) -> None:
        if options.client is None:
            endpoint = options.azure_endpoint or options.base_url or _variable("AZURE_OPENAI_ENDPOINT")
            if not endpoint:
                raise SettingsError("Azure needs azure_endpoint, or AZURE_OPENAI_ENDPOINT.")
            parts = urlsplit(endpoint)
            root = parts.path.rstrip("/").removesuffix("/openai/v1")
            ambient = None if "/openai/v1" in parts.path else _variable("OPENAI_API_VERSION")
            version = None if (version := options.api_version or ambient) == "v1" else version
            found = {
                "base_url": parts._replace(path=root if version else f"{root}/openai/v1").geturl(),
                "api_version": version,
                "api_key_env": options.api_key_env or self.key_variables[0],
            }
            options = options.model_copy(update=found)
        super().__init__(model, options)

    def _connect(self) -> Any:
        import openai

        if not (version := self.options.api_version):
            return super()._connect()
        options = self._client_options(openai.omit)
        return openai.AsyncAzureOpenAI(
            azure_endpoint=self.address.url, api_version=version, api_key=self.key, **options
        )


class OpenRouterProvider(OpenAIProvider):
    vendor = listed_as = "openrouter"
    key_variables = ("OPENROUTER_API_KEY",)
    url_variable = "OPENROUTER_BASE_URL"
    default_url = "https://openrouter.ai/api/v1"
    own_vendor = has_batches = False

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        if model.endswith(":free"):
            self.listing = None

    def _effort(self, effort: str) -> dict[str, Any]:
        return {"reasoning": {"effort": effort}}

    def _reply(self, data: Any) -> Reply:
        """Its price depends on who served the call, so it says what it charged."""
        reply = super()._reply(data)
        usage = data["usage"] if reply.tokens else {}
        cost = None if usage.get("is_byok") else usage.get("cost")  # With the user's own key, that is only its fee.
        return replace(reply, billed=cost) if isinstance(cost, int | float) and 0 <= cost < 1e6 else reply


class OllamaProvider(OpenAIProvider):
    vendor = listed_as = "ollama"
    accepts = OpenAIProvider.accepts - {"service_tier"}
    key_variables = ()
    url_variable = "OLLAMA_HOST"
    default_url = "127.0.0.1"
    own_vendor = has_batches = False

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        self._caps = ("max_tokens",)
        if not (model.endswith("cloud") or self.address.host.endswith("ollama.com")):
            self.listing = None

    def _find_url(self) -> str:
        """OLLAMA_HOST is often only a host, such as the 0.0.0.0 that its server listens on."""
        url = super()._find_url()
        if "://" not in url:
            host, _, port = url.rstrip("/").partition(":")
            url = f"http://{self.default_url if host in ('', '0.0.0.0') else host}:{port or OLLAMA_PORT}"
        parts = urlsplit(url)
        return parts._replace(path=parts.path.rstrip("/") or "/v1").geturl()


class _Cloud(HostedProvider):
    """With no key, the SDK signs in with the machine's own credentials."""

    needs_key = own_vendor = has_batches = False
    region_variables: ClassVar[tuple[str, ...]]

    @property
    def _region(self) -> str | None:
        return self.options.region or _variable(*self.region_variables)

    def _client_identity(self) -> tuple[object, ...]:
        return *super()._client_identity(), self._region, self.options.project

    @property
    def _token(self) -> str | None:
        """The machine's credentials are for the cloud, so a judge with its own base_url never looks for them."""
        return self.key or (NO_KEY if self.foreign else None)


class _Bedrock(_Cloud):
    vendor, listed_as = "bedrock", "aws"
    key_variables: ClassVar[tuple[str, ...]] = ("AWS_BEARER_TOKEN_BEDROCK",)
    region_variables = ("AWS_REGION", "AWS_DEFAULT_REGION")
    path: ClassVar[str] = ""

    def check(self) -> None:
        super().check()
        if self.options.client is None and not self._token:
            require_extra("bedrock", "boto3")

    def _find_url(self) -> str:
        if not self._region:
            raise SettingsError(f"{self.name} needs a region. Set AWS_REGION, or the judge's region.")
        self.default_url = f"https://bedrock-runtime.{self._region}.amazonaws.com{self.path}"
        return super()._find_url()


class BedrockClaudeProvider(_Bedrock, AnthropicProvider):
    accepts = AnthropicProvider.accepts | {"region"}
    url_variable = "ANTHROPIC_BEDROCK_BASE_URL"

    def _connect(self) -> Any:
        import anthropic

        return anthropic.AsyncAnthropicBedrock(
            aws_region=self._region,
            base_url=self.address.url,
            api_key=self._token,
            **self._client_options(anthropic.omit),
        )


class BedrockChatProvider(_Bedrock, OpenAIProvider):
    """The other makers' models, through Bedrock's OpenAI-style API."""

    accepts = OpenAIProvider.accepts | {"region"}
    url_variable = "AWS_BEDROCK_BASE_URL"
    path = "/openai/v1"

    def _connect(self) -> Any:
        import openai
        from openai.providers import bedrock

        host = bedrock(endpoint="runtime", region=self._region, base_url=self.address.url, api_key=self._token)
        return openai.AsyncOpenAI(provider=host, **self._client_options(openai.omit))


class _Vertex(_Cloud):
    vendor, listed_as = "vertex", "google"
    key_variables: ClassVar[tuple[str, ...]] = ()
    region_variables = ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION")
    path: ClassVar[str] = ""

    @property
    def _project(self) -> str | None:
        return self.options.project or _variable("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")

    def check(self) -> None:
        super().check()
        if self.options.client is None and not self._token:
            require_extra("vertex", "google.auth")
            if not self._project:
                raise SettingsError(f"{self.name} needs a project. Set GOOGLE_CLOUD_PROJECT, or the judge's project.")

    def _find_url(self) -> str:
        match self._region or "global":
            case "global":
                host = "aiplatform"
            case "us" | "eu" as region:
                host = f"aiplatform.{region}.rep"
            case region:
                host = f"{region}-aiplatform"
        self.default_url = f"https://{host}.googleapis.com{self.path}"
        return super()._find_url()


class VertexClaudeProvider(_Vertex, AnthropicProvider):
    """Its `api_key` is an access token."""

    accepts = AnthropicProvider.accepts | {"region", "project"}
    url_variable = "ANTHROPIC_VERTEX_BASE_URL"
    path = "/v1"

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        if getattr(options.client, "region", self._region) not in (None, "global"):
            self.listing = PriceListing(self.listed_as, surcharge=REGIONAL_SURCHARGE)

    def _connect(self) -> Any:
        import anthropic

        return anthropic.AsyncAnthropicVertex(
            region=self._region or "global",
            project_id=self._project or anthropic.NotGiven(),
            base_url=self.address.url,
            access_token=self._token,
            **self._client_options(anthropic.omit),
        )


class VertexGeminiProvider(_Vertex, GeminiProvider):
    accepts = GeminiProvider.accepts | {"region", "project"}
    url_variable = "GOOGLE_VERTEX_BASE_URL"

    def _tier(self, tier: str) -> dict[str, Any]:
        """Vertex reads it from headers."""
        headers = {"X-Vertex-AI-LLM-Request-Type": "shared", "X-Vertex-AI-LLM-Shared-Request-Type": tier}
        return {"http_options": {"headers": headers}} if tier in ("flex", "priority") else {}

    def _sign_in(self) -> dict[str, Any]:
        place = {"project": self._project, "location": self._region or "global"} if self._project else {}
        return {"vertexai": True, "api_key": self._token, **place}


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)
