"""The whole request of an optimised step, for people to read and for other programs to send."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evenhand.core.calls import Message
from evenhand.core.json_output import to_json_data
from evenhand.jobs.optimize.prompts import Prompt
from evenhand.jobs.optimize.templates import Template, template_text
from evenhand.llm.providers.families import is_openai_reasoner, suits_temperature_zero


@dataclass(frozen=True, slots=True)
class RequestSpec:
    """The parts of a step's request that a search does not change: all but the instruction and the demos."""

    model: str | None = None
    """As `provider:model`. It is None in a result that was saved without its requests."""
    max_tokens: int | None = None
    schema: Mapping[str, Any] | None = None
    reply_format: str = ""
    answer_key: str | None = None
    template: Template | None = None
    example: str | None = None
    """A message that was sent, kept where there is no template."""

    def messages(self, prompt: Prompt) -> tuple[Message, ...]:
        """Return the chat for people to read. The user's message is the template, or else an example."""
        if self.template is not None:
            return prompt.messages(template_text(self.template), self.reply_format)
        example = "" if self.example is None else f" For example:\n{self.example}"
        return prompt.messages(f"(Your function writes this message.){example}", self.reply_format)

    def exported(self, prompt: Prompt) -> dict[str, Any]:
        """Return the request as plain data, under the names of OpenAI's chat API, which most servers share."""
        provider, _, model = (self.model or "").partition(":")
        response_format = None
        if self.schema:
            json_schema = {"name": "reply", "strict": True, "schema": self.schema}
            response_format = {"type": "json_schema", "json_schema": json_schema}
        takes_temperature = "claude" not in model and suits_temperature_zero(model)
        takes_older_cap = not is_openai_reasoner(model)
        *system_and_demos, _ = self.messages(prompt)
        return {
            "provider": provider or None,
            "model": model or None,
            "messages": to_json_data(system_and_demos),
            "template": to_json_data(self.template),
            "example": self.example,
            "temperature": 0 if takes_temperature else None,
            "max_tokens": self.max_tokens if takes_older_cap else None,
            "max_completion_tokens": None if takes_older_cap else self.max_tokens,
            "response_format": response_format,
            "answer_key": self.answer_key,
        }
