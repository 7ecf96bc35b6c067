"""The options of a model.

Constructors, settings and the cache key all take them as one `ModelOptions`.
"""

import json
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, field_validator, model_validator

from evenhand.core.credentials import without_credentials
from evenhand.core.errors import SettingsError, unknown_name

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

_NOT_IN_IDENTITY = {
    "base_url",
    "azure_endpoint",
    "api_key",
    "api_key_env",
    "headers",
    "max_output_tokens",
    "service_tier",
}
# The fields that `extra_body` may not set, in lower case and without underscores, each with advice to add.
_RESERVED_BODY_FIELDS = {
    "model": "",
    "messages": "",
    "system": "",
    "contents": "",
    "stream": "",
    "n": "",
    "bestof": "",
    "candidatecount": "",
    "maxtokens": " Use max_output_tokens.",
    "maxcompletiontokens": " Use max_output_tokens.",
    "maxoutputtokens": " Use max_output_tokens.",
    "servicetier": " Use the option service_tier.",
}
# The fields, spelt likewise, that make a server run tools, add text or call other models, at a cost with no bound.
_UNBOUNDED_BODY_FIELDS = {"tools", "websearchoptions", "searchparameters", "mcpservers", "fallbacks", "cachedcontent"}


class StrictModel(BaseModel):
    """A frozen pydantic model that refuses an unknown key, and suggests the nearest known one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    raise ValueError(unknown_name("setting", key, cls.model_fields))
        return data

    @classmethod
    def checked(cls, values: Any, source: str) -> Self:
        """Validate the values, or raise a `SettingsError` that names their source and the first fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # Pydantic's own wording repeats the value, which may be a key.
            fault = error.errors()[0]
            cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            if location := ".".join(map(str, fault["loc"])):
                cause = f"{location}: {cause}"
            raise SettingsError(f"{source}: {cause}") from None


class ModelOptions(StrictModel):
    """The options that say how to reach a model and how to ask it.

    None means that an option was not given. Each provider lists the options that it takes in `Provider.accepts`.
    """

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
    def _refuse_reserved_fields(cls, body: dict[str, Any] | None) -> dict[str, Any] | None:
        for name, value in (body or {}).items():
            folded = _folded(name)
            if folded in _RESERVED_BODY_FIELDS:
                advice = _RESERVED_BODY_FIELDS[folded]
                raise ValueError(f"{name} cannot be set here, because the budget and the cache rest on it.{advice}")
            if folded == "generationconfig" and isinstance(value, dict):
                cls._refuse_reserved_fields(value)
        return body

    @property
    def given(self) -> set[str]:
        """The names of the options that have a value."""
        return {name for name in type(self).model_fields if getattr(self, name) is not None}

    @property
    def unbounded_fields(self) -> list[str]:
        """The fields of `extra_body` whose cost cannot be known before the call."""
        fields = (self.extra_body or {}).items()
        return [name for name, value in fields if value is not None and _folded(name) in _UNBOUNDED_BODY_FIELDS]

    @cached_property
    def identity(self) -> str:
        """The options that can change a finished reply, as JSON for the cache key.

        The address is left out, because each provider adds its own.
        """
        values = self.model_dump(exclude_none=True, exclude=_NOT_IN_IDENTITY)
        return json.dumps(without_credentials(values), sort_keys=True)


def _folded(name: str) -> str:
    return name.lower().replace("_", "")
