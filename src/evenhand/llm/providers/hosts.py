"""The providers for clouds and gateways. Each serves one vendor's API, with its own address and sign-in."""

from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import urlsplit

from evenhand.core.calls import PriceListing, Reply
from evenhand.core.errors import SettingsError, require_extra
from evenhand.core.model_options import ModelOptions
from evenhand.llm.providers.anthropic import AnthropicProvider
from evenhand.llm.providers.gemini import GeminiProvider
from evenhand.llm.providers.hosted import NO_KEY, REGIONAL_SURCHARGE, HostedProvider, first_variable
from evenhand.llm.providers.openai import OpenAIProvider
from evenhand.llm.providers.vision import MB

OLLAMA_PORT = 11434
_REGIONAL_VERTEX_HOSTS = ("-aiplatform.googleapis.com", ".rep.googleapis.com")


class AzureProvider(OpenAIProvider):
    """A deployment on Azure OpenAI, whose name is given as the model.

    Without an `api_version` it uses the v1 API, which is OpenAI's own.
    """

    vendor = listed_as = "azure"
    accepts = OpenAIProvider.accepts | {"azure_endpoint", "api_version"}
    key_variables = ("AZURE_OPENAI_API_KEY",)
    uses_own_sdk = False

    def __init__(self, model: str, options: ModelOptions) -> None:
        if options.client is None:
            options = self._resolve_options(options)
        super().__init__(model, options)

    def _resolve_options(self, options: ModelOptions) -> ModelOptions:
        """Return the options with the address, the API's version and the key's variable filled in."""
        endpoint = options.azure_endpoint or options.base_url or first_variable("AZURE_OPENAI_ENDPOINT")
        if not endpoint:
            raise SettingsError("Azure needs azure_endpoint, or AZURE_OPENAI_ENDPOINT.")
        parts = urlsplit(endpoint)
        version = options.api_version
        if not version:
            version = None if "/openai/v1" in parts.path else first_variable("OPENAI_API_VERSION")
        if version == "v1":
            version = None
        root = parts.path.rstrip("/").removesuffix("/openai/v1")
        path = root if version else f"{root}/openai/v1"
        resolved = {
            "base_url": parts._replace(path=path).geturl(),
            "api_version": version,
            "api_key_env": options.api_key_env or self.key_variables[0],
        }
        return options.model_copy(update=resolved)

    def _new_client(self) -> Any:
        import openai

        version = self.options.api_version
        if not version:
            return super()._new_client()
        options = self._client_options(openai.omit)
        return openai.AsyncAzureOpenAI(
            azure_endpoint=self.address.url, api_version=version, api_key=self.key, **options
        )


class OpenRouterProvider(OpenAIProvider):
    """A model behind the OpenRouter gateway."""

    vendor = listed_as = "openrouter"
    key_variables = ("OPENROUTER_API_KEY",)
    url_variable = "OPENROUTER_BASE_URL"
    default_url = "https://openrouter.ai/api/v1"
    uses_own_sdk = has_batches = False

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        if model.endswith(":free"):
            self.listing, self.free = None, True

    def _effort_fields(self, effort: str) -> dict[str, Any]:
        return {"reasoning": {"effort": effort}}

    def _parse_reply(self, data: Any) -> Reply:
        """Return the reply with what OpenRouter says it charged, because the price depends on who served the call."""
        reply = super()._parse_reply(data)
        usage = data["usage"] if reply.tokens else {}
        if usage.get("is_byok"):  # With the user's own key for the model's vendor, the cost is only OpenRouter's fee.
            return reply
        cost = usage.get("cost")
        if isinstance(cost, int | float) and 0 <= cost < 1e6:
            return replace(reply, billed=cost)
        return reply


class OllamaProvider(OpenAIProvider):
    """A model on an Ollama server. It is free, unless it runs in Ollama's cloud."""

    vendor = listed_as = "ollama"
    accepts = OpenAIProvider.accepts - {"service_tier"}
    key_variables = ()
    url_variable = "OLLAMA_HOST"
    default_url = "127.0.0.1"
    image_limits = replace(OpenAIProvider.image_limits, takes_urls=False, takes_gifs=False)
    uses_own_sdk = has_batches = False

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        self._cap_names = ("max_tokens",)
        if not (model.endswith("cloud") or self.address.host.endswith("ollama.com")):
            self.listing, self.free = None, True

    def _find_url(self) -> str:
        """Return a whole address. OLLAMA_HOST is often only a host, such as the 0.0.0.0 that its server listens on."""
        url = super()._find_url()
        if "://" not in url:
            host, _, port = url.rstrip("/").partition(":")
            if host in ("", "0.0.0.0"):
                host = self.default_url
            url = f"http://{host}:{port or OLLAMA_PORT}"
        parts = urlsplit(url)
        return parts._replace(path=parts.path.rstrip("/") or "/v1").geturl()


class _Cloud(HostedProvider):
    """A model in a region of a cloud. With no key, the SDK signs in with the machine's own credentials."""

    needs_key = uses_own_sdk = has_batches = False
    region_variables: ClassVar[tuple[str, ...]]

    @property
    def _region(self) -> str | None:
        return self.options.region or first_variable(*self.region_variables)

    def _client_identity(self) -> tuple[object, ...]:
        return *super()._client_identity(), self._region, self.options.project

    @property
    def _token(self) -> str | None:
        """The token to sign in with, or None to let the SDK find the machine's credentials.

        Those are meant for the cloud, so a judge with its own base_url never looks for them.
        """
        if self.key:
            return self.key
        return NO_KEY if self.foreign else None


class _Bedrock(_Cloud):
    """What the two APIs of Amazon Bedrock have in common."""

    vendor = "bedrock"
    listed_as = "aws"
    key_variables: ClassVar[tuple[str, ...]] = ("AWS_BEARER_TOKEN_BEDROCK",)
    region_variables = ("AWS_REGION", "AWS_DEFAULT_REGION")
    path: ClassVar[str] = ""

    def check(self) -> None:
        """Also raise `SettingsError` if it must sign in with the machine's credentials, and boto3 is missing."""
        super().check()
        if self.options.client is None and not self._token:
            require_extra("bedrock", "boto3")

    def _find_url(self) -> str:
        if not self._region:
            raise SettingsError(f"{self.name} needs a region. Set AWS_REGION, or the judge's region.")
        self.default_url = f"https://bedrock-runtime.{self._region}.amazonaws.com{self.path}"
        return super()._find_url()


class BedrockClaudeProvider(_Bedrock, AnthropicProvider):
    """A Claude model on Bedrock, called through Anthropic's API."""

    accepts = AnthropicProvider.accepts | {"region"}
    url_variable = "ANTHROPIC_BEDROCK_BASE_URL"
    image_limits = replace(AnthropicProvider.image_limits, image_bytes=5 * MB, takes_urls=False)

    def _new_client(self) -> Any:
        import anthropic

        return anthropic.AsyncAnthropicBedrock(
            aws_region=self._region,
            base_url=self.address.url,
            api_key=self._token,
            **self._client_options(anthropic.omit),
        )


class BedrockChatProvider(_Bedrock, OpenAIProvider):
    """Another maker's model on Bedrock, called through its OpenAI-style API."""

    accepts = OpenAIProvider.accepts | {"region"}
    url_variable = "AWS_BEDROCK_BASE_URL"
    path = "/openai/v1"
    image_limits = replace(OpenAIProvider.image_limits, takes_urls=False)

    def _new_client(self) -> Any:
        import openai
        from openai.providers import bedrock

        host = bedrock(endpoint="runtime", region=self._region, base_url=self.address.url, api_key=self._token)
        return openai.AsyncOpenAI(provider=host, **self._client_options(openai.omit))


class _Vertex(_Cloud):
    """What the two APIs of Google's Vertex AI have in common."""

    vendor = "vertex"
    listed_as = "google"
    key_variables: ClassVar[tuple[str, ...]] = ()
    region_variables = ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION")
    path: ClassVar[str] = ""

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        region = self._region if options.client is None else getattr(options.client, "region", None)
        if region not in (None, "global") or self.address.host.endswith(_REGIONAL_VERTEX_HOSTS):
            self.listing = PriceListing(self.listed_as, surcharge=REGIONAL_SURCHARGE)

    @property
    def _project(self) -> str | None:
        return self.options.project or first_variable("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")

    def check(self) -> None:
        """Also raise `SettingsError` if it must sign in with the machine's credentials, and cannot."""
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
    """A Claude model on Vertex AI. Its `api_key` is an access token."""

    accepts = AnthropicProvider.accepts | {"region", "project"}
    url_variable = "ANTHROPIC_VERTEX_BASE_URL"
    image_limits = replace(AnthropicProvider.image_limits, takes_urls=False)
    path = "/v1"

    def _new_client(self) -> Any:
        import anthropic

        return anthropic.AsyncAnthropicVertex(
            region=self._region or "global",
            project_id=self._project or anthropic.NotGiven(),
            base_url=self.address.url,
            access_token=self._token,
            **self._client_options(anthropic.omit),
        )


class VertexGeminiProvider(_Vertex, GeminiProvider):
    """A Gemini model on Vertex AI."""

    accepts = GeminiProvider.accepts | {"region", "project"}
    url_variable = "GOOGLE_VERTEX_BASE_URL"

    def _tier_config(self, tier: str) -> dict[str, Any]:
        """Return the headers that ask for a service tier, because Vertex does not read it from the body."""
        headers = {"X-Vertex-AI-LLM-Request-Type": "shared", "X-Vertex-AI-LLM-Shared-Request-Type": tier}
        return {"http_options": {"headers": headers}} if tier in ("flex", "priority") else {}

    def _sign_in_options(self) -> dict[str, Any]:
        options = {"vertexai": True, "api_key": self._token}
        if self._project:
            options |= {"project": self._project, "location": self._region or "global"}
        return options
