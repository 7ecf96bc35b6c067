"""CPU for one judgment, beside other tools, against a loopback server at 50 ms and concurrency 64.

Run: python -m benchmarks.overhead FOLDER     (each peer is installed in its own environment there)
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.common import ROOT
from benchmarks.loopback import loopback

PEERS = {
    "checkllm": ["checkllm[openai]==5.1.0"],
    "py-openjudge": ["py-openjudge==0.2.5"],
    "pydantic-evals": ["pydantic-evals==2.85.0", "pydantic-ai-slim[openai]"],
    "inspect-ai": ["inspect-ai==0.3.299", "openai"],
    "deepeval": ["deepeval==4.3.1"],
}
SLOW = ("pydantic-evals", "inspect-ai", "deepeval")
ROUNDS = 3


def python_with(name, folder, peers=PEERS):
    if name not in peers:
        return sys.executable
    python = folder / name / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder / name], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *peers[name]], check=True)
    return python


def milliseconds(name, python, server):
    count = 300 if name in SLOW else 3000
    environment = server.environment | {"DEEPEVAL_TELEMETRY_OPT_OUT": "YES", "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0"}
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-P", ROOT / "benchmarks/contenders.py", name, str(count)]
        ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)
    assert ran.returncode == 0, ran.stderr[-2000:]
    assert server.log()["calls"] == count + 64, f"{name} did not make one call for each judgment"
    return float(ran.stdout.split()[-1])


if __name__ == "__main__":
    pythons = {
        name: python_with(name, Path(sys.argv[1]).resolve())
        for name in ("aiohttp-floor", "bare-loop", "evenhand", *PEERS)
    }
    with loopback(latency=0.05) as server:
        rounds = [{name: milliseconds(name, python, server) for name, python in pythons.items()} for _ in range(ROUNDS)]
    cost = {name: median(each[name] for each in rounds) for name in pythons}
    for name in pythons:
        print(f"{name:16}{cost[name]:6.2f} ms   ({', '.join(f'{each[name]:.2f}' for each in rounds)})")
    fastest = min(PEERS, key=cost.get)
    print(f"Against the bare loop: {cost['evenhand'] / cost['bare-loop']:.2f} (target: at most 1)")
    print(f"Against {fastest}: {cost['evenhand'] / cost[fastest]:.2f} (target: at most 0.7)")
