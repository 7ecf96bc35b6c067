"""A judge that answers any question validly, and an agent. Verdicts vary, and are the same for the same request."""

import random
from collections import deque
from contextlib import contextmanager

from benchmarks.features.inputs import SENTENCES
from harness.agent import Agent
from harness.server import Server, agreeable


def answer(call):
    draw = random.Random(call.system + call.user)
    quotable = call.section("message") or call.section("output") or draw.choice(SENTENCES)

    def instance(schema, name=""):
        if "enum" in schema:
            return draw.choice(schema["enum"])
        match schema.get("type"):
            case "object":
                return {name: instance(part, name) for name, part in schema["properties"].items()}
            case "array":
                return [instance(schema["items"], name) for _ in range(draw.randint(1, 4))]
            case "boolean":
                return draw.random() < 0.5
            case "integer" | "number":
                return draw.randint(0, 1)
        return quotable[:40] if name == "quote" else draw.choice(SENTENCES)

    if call.section("answer_a") is not None:
        return agreeable(call)
    return instance(call.schema) if call.schema else draw.choice(SENTENCES)


def decide(call, question):
    return random.Random(call.input + question.instructions).betavariate(4, 1)


@contextmanager
def serving():
    """Yield the environment variables that lead to the judge and the agent."""
    server, agent = Server().start(), Agent().start()
    server.handler, server.decider = answer, decide
    server.calls = agent.calls = deque(maxlen=0)
    try:
        yield server.environment | {"AGENT_URL": agent.url}
    finally:
        server.stop()
        agent.stop()
