"""Where the checkout and the public data are."""

import json
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("EVENHAND_TEST_DATA", ROOT.parent / "shared" / "data"))


def public_rows(name):
    """The rows of a public JSON Lines file, such as "pandalm/cases.jsonl"."""
    path = DATA / name
    if not path.exists():
        print(f"Skipped: {path} is absent. Set EVENHAND_TEST_DATA to the folder of public data.")
        sys.exit()
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
