"""CPU for one judgment against a loopback server: 64 at a time beside other tools, and one at a time.

Run: python -m benchmarks.speed.overhead FOLDER [PEER...]     (each peer is installed in its own environment there)
"""

import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.speed.loopback import loopback
from harness.public_data import ROOT

PEERS = {
    "checkllm": ["checkllm[openai]==5.1.0"],
    "py-openjudge": ["py-openjudge==0.2.5"],
    "pydantic-evals": ["pydantic-evals==2.85.0", "pydantic-ai-slim[openai]"],
    "inspect-ai": ["inspect-ai==0.3.299", "openai"],
    "deepeval": ["deepeval==4.3.1"],
}
SLOW = ("pydantic-evals", "inspect-ai", "deepeval")
ROUNDS = 5


def python_with(name, folder, peers=PEERS):
    if name not in peers:
        return sys.executable
    python = folder / name / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder / name], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *peers[name]], check=True)
    return python


def milliseconds(name, python, server, count):
    environment = server.environment | {"DEEPEVAL_TELEMETRY_OPT_OUT": "YES", "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0"}
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-P", ROOT / "benchmarks/speed/contenders.py", name, str(count)]
        ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)
    assert ran.returncode == 0, ran.stderr[-2000:]
    assert server.log()["calls"] == count + 64, f"{name} did not make one call for each judgment"
    return float(ran.stdout.split()[-1])


def measure(names, folder, latency, count):
    """Each one's median, from rounds in which they take turns."""
    pythons, rounds = {name: python_with(name, folder) for name in names}, {name: [] for name in names}
    with loopback(latency=latency) as server:
        for _, (name, python) in product(range(ROUNDS), pythons.items()):
            rounds[name].append(milliseconds(name, python, server, 300 if name in SLOW else count))
    for name, each in rounds.items():
        print(f"{name:26}{median(each):6.2f} ms   ({min(each):.2f} to {max(each):.2f})")
    return {name: median(each) for name, each in rounds.items()}


if __name__ == "__main__":
    folder, peers = Path(sys.argv[1]).resolve(), sys.argv[2:] or PEERS
    cost = measure(["aiohttp-floor", "sdk-floor", "bare-loop", "evenhand", *peers], folder, 0.05, 3000)
    for other in ("bare-loop", min(peers, key=cost.get)):
        print(f"Against {other}: {cost['evenhand'] / cost[other]:.2f} (target: at most 0.85)")
    print(f"Its own share: {cost['evenhand'] - cost['sdk-floor']:.2f} ms\n")

    ours = ["evenhand-blocking", "evenhand-blocking-budget"]
    cost = measure(["bare-blocking", *ours], folder, 0.002, 500)
    for name in ours:
        print(f"{name} against the bare SDK: {cost[name] / cost['bare-blocking']:.2f} (target: at most 1.1)")
