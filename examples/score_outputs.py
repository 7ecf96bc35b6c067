"""Check whether answers keep to their context.

python examples/score_outputs.py                       the local judge, which needs no key
python examples/score_outputs.py openai:gpt-6-luna    any judge by its name
"""

import sys
from pathlib import Path

from evenhand import score_file

judge = sys.argv[1] if sys.argv[1:] else "local"
scores = score_file(Path(__file__).with_name("outputs.jsonl"), "faithfulness", judge)
for result in scores.results():
    print(f"{result['id']}: {result['error'] or result['reason']}")
print(scores.conclusion)
