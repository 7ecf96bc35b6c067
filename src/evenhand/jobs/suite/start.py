"""The files that a new suite starts from."""

import json
from importlib.resources import files
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.jobs.suite.model import SuiteFile


def suite_schema() -> str:
    """Return the JSON Schema of a suite file, for editors."""
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | SuiteFile.model_json_schema()
    return json.dumps(schema, indent=2) + "\n"


def write_starter(folder: Path) -> list[Path]:
    """Write a suite, its toy bot and its schema, and return their paths. If any of them exists, none is written."""
    starter = files(__package__) / "starter"
    texts = {
        folder / "evals.yaml": (starter / "evals.yaml").read_text("utf-8"),
        folder / "toy_bot.py": (starter / "toy_bot.py.txt").read_text("utf-8"),
        folder / "evals.schema.json": suite_schema(),
    }
    for path in texts:
        if path.exists() or path.is_symlink():
            raise InputError(f"{path} exists already, so nothing was written. Move it, or give another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from None
    return list(texts)
