"""`OpenAIJudge` against a real compatible server that we did not write."""

import os
import socket
import subprocess
import sys
import time

import pytest
from huggingface_hub import snapshot_download

import evenhand

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def served(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"], ignore_patterns="onnx/*")
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", folder, "--device", "cpu"]
    log = tmp_path / "serve.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"},
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + 180
        while not listening(port):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield evenhand.OpenAIJudge(folder, base_url=f"http://127.0.0.1:{port}/v1", max_output_tokens=12)
    finally:
        process.kill()
        process.wait()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_real_server_is_understood_and_its_rambling_is_never_a_score(served):
    with evenhand.run(max_retries=0) as run:
        assert served.generate("What is the capital of France?") == "The capital of France is Paris."
        result = served.score("answer_relevance", "Paris.", "What is the capital of France?")
    assert result.score is None
    assert "cut off at 12 tokens" in result.error
    assert run.usage.calls >= 2
