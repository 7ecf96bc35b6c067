import argparse
import sys
import tempfile

import evenhand
from benchmarks.claims.runner import LEAST_COVERED, MOST_FALSE, claims, measure
from benchmarks.claims.worlds import WORLDS

parser = argparse.ArgumentParser(prog="python -m benchmarks.claims")
parser.add_argument("claim", nargs="*", help="the start of a claim's name")
parser.add_argument("--runs", type=int, default=500)
parser.add_argument("--world", action="append", choices=[world.name for world in WORLDS])
options = parser.parse_args()

print(f"Targets: false claims at most {MOST_FALSE:.0%}, coverage at least {LEAST_COVERED:.0%}. ± is a standard error.")
print(f"{'Claim':20}{'World':20}{'False claims':>14}{'Coverage':>16}")
missed = False
with tempfile.TemporaryDirectory() as folder, evenhand.run(records_dir=folder, cache_enabled=False):
    for name, claim in claims().items():
        for world in WORLDS:
            if name.startswith(tuple(options.claim or [""])) and world.name in (options.world or [world.name]):
                cell = measure(claim, world, options.runs)
                missed |= cell.misses()
                figures = f"{cell.false_claims or '-'!s:>14}{cell.coverage or '-'!s:>16}"
                print(f"{name:20}{world.name:20}{figures}{'  MISSED' * cell.misses()}", flush=True)
sys.exit(missed)
