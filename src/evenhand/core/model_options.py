"""A model's options. They are listed here alone: constructors, settings and the cache's key all take them whole."""

import json
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, field_validator, model_validator

from evenhand.core.credentials import without_credentials
from evenhand.core.errors import SettingsError, unknown_name

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

_NOT_IDENTITY = {"base_url", "azure_endpoint", "api_key", "api_key_env", "headers", "max_output_tokens", "service_tier"}
_NOT_EXTRA = (
    dict.fromkeys(("model", "messages", "system", "contents", "stream", "n", "bestof", "candidatecount"), "")
    | dict.fromkeys(("maxtokens", "maxcompletiontokens", "maxoutputtokens"), " Use max_output_tokens.")
    | {"servicetier": " Use the option service_tier."}
)


class StrictModel(BaseModel):
    """Frozen, and an unknown key is an error that names the nearest known one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown_name("setting", key, cls.model_fields))
        return data

    @classmethod
    def checked(cls, values: Any, source: str) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # Pydantic's own wording repeats the value, which may be a key.
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            raise SettingsError(f"{source}: {place + ': ' if place else ''}{cause}") from None


class ModelOptions(StrictModel):
    """None is not given. Each provider says which of these it accepts."""

    base_url: str | None = Field(default=None, repr=False)
    api_key: str | None = Field(default=None, repr=False)
    api_key_env: str | None = None
    headers: dict[str, str] | None = Field(default=None, repr=False)
    client: Any = Field(default=None, repr=False, exclude=True)
    """The user's own async SDK client, which brings its address and credentials."""
    azure_endpoint: str | None = Field(default=None, repr=False)
    api_version: str | None = None
    region: str | None = Field(default=None, pattern="^[a-z0-9-]+$")
    project: str | None = None
    temperature: float | None = Field(default=None, ge=0)
    """The default is 0."""
    reasoning_effort: Effort | None = None
    service_tier: Literal["auto", "default", "flex", "priority"] | None = None
    extra_body: dict[str, JsonValue] | None = Field(default=None, repr=False)
    max_output_tokens: int | None = Field(default=None, ge=1)
    device: str | None = None
    dtype: str | None = None

    @field_validator("extra_body")
    @classmethod
    def _within_the_budget(cls, body: dict[str, Any] | None) -> dict[str, Any] | None:
        for name, value in (body or {}).items():
            plain = name.lower().replace("_", "")
            if plain in _NOT_EXTRA:
                raise ValueError(
                    f"{name} cannot be set here, because the budget and the cache rest on it.{_NOT_EXTRA[plain]}"
                )
            if plain == "generationconfig" and isinstance(value, dict):
                cls._within_the_budget(value)
        return body

    @property
    def given(self) -> set[str]:
        return {name for name in type(self).model_fields if getattr(self, name) is not None}

    @cached_property
    def identity(self) -> str:
        """All that can change a finished reply, but for where it is sent: a provider adds its own address."""
        values = self.model_dump(exclude_none=True, exclude=_NOT_IDENTITY)
        return json.dumps(without_credentials(values), sort_keys=True)
