"""A tuned step's whole request, for people to read and for other programs to send."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evenhand.core.calls import Message
from evenhand.core.json_output import to_json_data
from evenhand.jobs.optimize import templates
from evenhand.jobs.optimize.prompts import Prompt
from evenhand.jobs.optimize.templates import Template


@dataclass(frozen=True, slots=True)
class Form:
    """All of a request that a search leaves as it is."""

    model: str | None = None
    max_tokens: int | None = None
    schema: Mapping[str, Any] | None = None
    reply_format: str = ""
    answer_key: str | None = None
    template: Template | None = None
    example: str | None = None
    """A message that was sent, kept where there is no template."""

    def messages(self, prompt: Prompt) -> tuple[Message, ...]:
        if self.template is not None:
            return prompt.messages(templates.shown(self.template), self.reply_format)
        example = "" if self.example is None else f" For example:\n{self.example}"
        return prompt.messages(f"(Your function writes this message.){example}", self.reply_format)

    def exported(self, prompt: Prompt) -> dict[str, Any]:
        """Under the names of OpenAI's chat API, which most servers share."""
        provider, _, model = (self.model or "").partition(":")
        schema = {"name": "reply", "strict": True, "schema": self.schema}
        return {
            "provider": provider or None,
            "model": model or None,
            "messages": to_json_data(self.messages(prompt)[:-1]),
            "template": to_json_data(self.template),
            "example": self.example,
            "temperature": 0,
            "max_tokens": self.max_tokens,
            "response_format": self.schema and {"type": "json_schema", "json_schema": schema},
            "answer_key": self.answer_key,
        }
