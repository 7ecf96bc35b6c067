"""The reader of Inspect's `.eval` logs, which are ZIP archives with a JSON file for each sample."""

import re
import sys
import zlib
from collections.abc import Iterator
from typing import Any

from evenhand.core.advice import as_typed
from evenhand.core.decoding import parse_json
from evenhand.core.errors import InputError
from evenhand.data.files.rows import Fault, Sheet
from evenhand.data.files.source import MAX_LOADED_BYTES, MAX_STREAMED_BYTES, SourceFile, check_size

_HEADERS = ("header.json", "_journal/start.json")  # A log that is still being written has only the second.
_TOO_LARGE = "Run fewer samples at a time."


def read_eval_archive(file: SourceFile) -> Sheet:
    """Read an archive as one log for each sample, so that only one sample's events are in memory at a time."""
    path = file.path
    if not file.whole_documents:
        option = as_typed("--from inspect", 'from_="inspect"')
        raise InputError(f"{path} is a log of Inspect's. Add {option}.")
    # Inspect compresses with Zstandard, which `zipfile` knows from Python 3.14.
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    def records() -> Iterator[tuple[int, Any]]:
        try:
            with zipfile.ZipFile(path) as archive:
                members = {member.filename: member for member in archive.infolist()}  # A rerun sample is added again.
                sizes = [member.file_size for member in members.values()]
                check_size(path, sum(sizes), MAX_STREAMED_BYTES, _TOO_LARGE)
                check_size(path, max(sizes, default=0), MAX_LOADED_BYTES, _TOO_LARGE)
                headers = [parse_json(archive.read(name).decode()) for name in _HEADERS if name in members]
                header = next((each.get("eval") for each in headers if isinstance(each, dict)), None)
                samples = [name for name in members if name.startswith("samples/") and name.endswith(".json")]
                for number, name in enumerate(sorted(samples, key=_in_natural_order), 1):
                    try:
                        yield number, {"eval": header, "samples": [parse_json(archive.read(name).decode())]}
                    except ValueError as error:
                        yield number, Fault(f"{name} is not valid JSON: {error}.")
        except (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{path} cannot be opened as a log of Inspect's: {error}.") from None

    return Sheet(name=str(path), column_keys={"eval": "eval", "samples": "samples"}, records=records)


def _in_natural_order(name: str) -> str:
    """Samples are stored as they finish, and are read by their ids: 2 before 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)
