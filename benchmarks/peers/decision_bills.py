"""Requests, tokens and the bill for five metrics on 200 RAG cases: each decision model against gpt-6-luna's chat API.

Run: python -m benchmarks.peers.decision_bills [PYTHON]

PYTHON is the absolute path of the Python in another environment, which has deepeval and typesafe-sdk.

The loopback server counts four bytes as a token, bills at list prices, and gives each chat reply 150 tokens. The cases
are invented. Targets: at most two requests a case, and at most a third of the chat bill, or a sixth with TypeSafe.
"""

import json
import os
import random
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import evenhand
from harness.server import Say, Server, agreeable

METRICS = ["faithfulness", "answer_relevance", "answer_correctness", "context_precision", "context_recall"]
CHAT = "openai:gpt-6-luna"
DECISION_MODELS = ["decisions:gpt-6-luna", "typesafe:jev-latest", "gemini-decision-2"]
PEER = Path(__file__).resolve().with_name("decision_peer.py")
QUIET = {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0"}
CASES = 200
REPLY_TOKENS = 150
CONTEXTS = {"4 passages of 80 words": (4, 80), "10 passages of 200 words": (10, 200)}
WORDS = "the order ships from our store within three days and a refund goes back to your card after we check it"


def rag_cases(passages, words_each):
    """A question of 12 words, an answer of three sentences, and a reference of two. A sentence has 16 words."""
    generator = random.Random(0)

    def sentences(count, length=16):
        return " ".join(" ".join(generator.choices(WORDS.split(), k=length)).capitalize() + "." for _ in range(count))

    return [
        {
            "input": sentences(1, 12)[:-1] + "?",
            "context": [sentences(words_each // 16) for _ in range(passages)],
            "output": sentences(3),
            "expected": sentences(2),
        }
        for _ in range(CASES)
    ]


def show(name, server, chat_bill):
    chats = [call for call in server.calls if not hasattr(call, "questions")]
    tokens = sum(call.tokens for call in server.calls if hasattr(call, "questions"))
    tokens += sum(len((call.system + "".join(call.messages)).encode()) // 4 + 10 for call in chats)
    print(
        f"  {name:32} {len(server.calls) / CASES:5.2f} requests and {tokens / CASES:6,.0f} input tokens a case, "
        f"${server.bill:.4f}, {server.bill / chat_bill:.1%} of the chat bill"
    )


def measure(server, rows, peer_python):
    chat_bill = None
    for judge in (CHAT, *DECISION_MODELS):
        server.reset()
        server.handler = lambda call: Say(agreeable(call), output_tokens=REPLY_TOKENS)
        with evenhand.run(cache_enabled=False):
            assert evenhand.score_file(rows, METRICS, judge).coverage == 1
        chat_bill = chat_bill or server.bill
        show(judge, server, chat_bill)
    if peer_python:
        measure_peer(server, rows, peer_python)
        show("deepeval, with TypeSafe", server, chat_bill)


def measure_peer(server, rows, python):
    server.reset()
    subprocess.run([python, PEER], input=json.dumps(rows), text=True, env=server.environment | QUIET, check=True)


def main():
    peer_python = sys.argv[1] if sys.argv[1:] else None
    server = Server().start()
    os.environ.update(server.environment)
    with TemporaryDirectory() as folder, chdir(folder):
        for name, size in CONTEXTS.items():
            print(name)
            measure(server, rag_cases(*size), peer_python)
    server.stop()


if __name__ == "__main__":
    main()
