"""Whether a real model's reply follows the image: SmolVLM-256M behind `transformers serve`, on loopback.

Rows differ only in their image. The model answers each as a target, and is then asked to judge those answers. It needs
the `dev` extra, and downloads 0.5 GB.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path

from huggingface_hub import snapshot_download

import evenhand
from evenhand.data.files import write_rows
from harness.pictures import picture

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
COLOURS = ("red", "green", "blue")
QUESTION = "What colour is this image? Answer in one word."


@contextmanager
def served():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder = snapshot_download(MODEL, ignore_patterns="onnx/*")
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", folder, "--device", "cpu"]
    command += ["--dtype", "float32", "--host", "127.0.0.1", "--port", str(port)]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with subprocess.Popen(command, env=environment, stdout=sys.stderr) as process:
        try:
            while process.poll() is None and not is_listening(port):
                time.sleep(0.2)
            yield evenhand.OpenAIJudge(folder, base_url=f"http://127.0.0.1:{port}/v1", max_output_tokens=40)
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def names_the_colour(output, expected):
    return expected in output.lower()


def answer(model):
    with evenhand.run(timeout=900, max_concurrency=1) as run:
        scores = evenhand.score_file("rows.csv", names_the_colour, targets={"model": evenhand.ModelTarget(model)})
    for scored in scores.cases:
        print(f"  {scored.case.metadata['image']}: {scored.case.output!r}")
    print(f"  {run.usage.calls} calls, and {run.usage.cached} from the cache")


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder), served() as model:
        for number, colour in enumerate(COLOURS):
            Path(f"{number}.png").write_bytes(picture(colour, (256, 64)))
        write_rows(
            "rows.csv", [{"input": QUESTION, "image": f"{n}.png", "expected": each} for n, each in enumerate(COLOURS)]
        )
        print(f"As a target, with images that are {', '.join(COLOURS)}:")
        answer(model)
        Path("0.png").write_bytes(picture("yellow", (256, 64)))
        print("Again, with 0.png now yellow:")
        answer(model)
        with evenhand.run(timeout=900, max_retries=0):
            rubric = evenhand.Rubric("Is the colour right?")
            result = evenhand.score(rubric, "Green.", QUESTION, images=["1.png"], judge=model)
        print(f"As a judge: {result.score}, {result.reason or result.error}")


if __name__ == "__main__":
    main()
