"""A model's options. They are listed here alone: constructors, settings and the cache's key all take them whole."""

from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from evenhand.core.errors import SettingsError, unknown


class Strict(BaseModel):
    """Frozen, and an unknown key is an error that names the nearest known one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("setting", key, cls.model_fields))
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


class ModelOptions(Strict):
    """None is not given. Each provider says which of these it accepts."""

    base_url: str | None = Field(default=None, repr=False)
    api_key: str | None = Field(default=None, repr=False)
    api_key_env: str | None = None
    headers: dict[str, str] | None = Field(default=None, repr=False)
    azure_endpoint: str | None = Field(default=None, repr=False)
    api_version: str | None = None
    temperature: float | None = None
    """For verdicts. The default is 0."""
    max_output_tokens: int | None = Field(default=None, ge=1)
    device: str | None = None
    dtype: str | None = None

    @cached_property
    def identity(self) -> str:
        """All that can change a reply. Secrets stay out, and a provider's `endpoint` stands for its address."""
        return self.model_dump_json(
            exclude_none=True, exclude={"base_url", "azure_endpoint", "api_key", "api_key_env", "headers"}
        )
