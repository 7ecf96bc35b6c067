"""Two one-core Ray workers against one, with a local model, on a private cluster on loopback.

Run: python -m benchmarks.speed.ray_workers [ROWS] [MODEL]     (it needs two idle cores)
"""

import os
import random
import secrets
import sys
import tempfile
import time

import psutil
import ray
from ray.cluster_utils import Cluster

import evenhand
from evenhand.llm.providers.ray import private_ray

SUBJECTS = ("The parcel", "Your refund", "The replacement", "Our courier", "The invoice", "Your order")
EVENTS = ("left the depot", "was approved", "reached customs", "was delayed", "was confirmed by email")


def rows(count, seed):
    """Answers of 40 to 240 words, the same for the same seed."""
    draw = random.Random(seed)

    def sentence():
        return f"{draw.choice(SUBJECTS)} {draw.choice(EVENTS)} on day {draw.randint(1, 28)}."

    answers = (" ".join(sentence() for _ in range(draw.randint(5, 30))) for _ in range(count))
    return [{"input": f"What became of order {number}?", "output": text} for number, text in enumerate(answers)]


def cpu_seconds():
    """Of the actors, and of all else: this process and Ray's own."""
    actors = others = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        if process.status() != psutil.STATUS_ZOMBIE:
            used = sum(process.cpu_times()[:2])
            actors, others = (actors + used, others) if "Sender" in process.name() else (actors, others + used)
    return actors, others


def measure(address, workers, count, model, folder):
    with evenhand.run(ray=address, max_concurrency=16 * workers, cache_enabled=False, records_dir=folder) as run:
        started, judge = time.monotonic(), evenhand.LocalJudge(model)
        assert len([each.started.result() for each in run.transport._workers.values()]) == workers
        evenhand.score_file(rows(4 * workers, seed=0), "answer_relevance", judge)  # Each loads the model.
        loaded, before = time.monotonic(), cpu_seconds()
        scores = evenhand.score_file(rows(count, seed=1), "answer_relevance", judge)
        seconds = time.monotonic() - loaded
        actors, others = (now - then for now, then in zip(cpu_seconds(), before, strict=True))
    assert scores.scored == count
    print(
        f"{workers} of them: {count / seconds:.1f} rows a second, after {loaded - started:.0f} s to start and load. "
        f"In {seconds:.1f} s, the workers took {actors:.1f} s of CPU, and Ray and the driver {others:.1f} s.",
        flush=True,
    )
    return seconds


def main(count=400, model="google/flan-t5-small"):
    with tempfile.TemporaryDirectory() as folder, private_ray():
        os.environ |= {"RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": secrets.token_hex(), "TOKENIZERS_PARALLELISM": "false"}
        cluster, seconds = Cluster(), []
        try:
            for workers in (1, 2):
                cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False)
                seconds.append(measure(cluster.address, workers, int(count), model, folder))
        finally:
            ray.shutdown()
            cluster.shutdown()
    print(f"Two workers are {seconds[0] / seconds[1]:.2f} times as fast as one (target: at least 1.6)")


if __name__ == "__main__":
    main(*sys.argv[1:])
