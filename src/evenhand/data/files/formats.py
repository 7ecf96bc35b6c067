"""The file formats that can be read, and the reader of each.

To add a format, write a function that takes a `SourceFile` and returns a `Sheet`, and list it in `READERS` under its
suffixes. Every job and command can then read it, with the same synonyms, field mapping and errors. Three helpers
make the `Sheet`: `objects.sheet_of_objects` from dictionaries, `grids.sheet_under` from cells under a header, and
`frames.read_frame` from a data frame.
"""

from collections.abc import Callable
from dataclasses import replace

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.data.files.eval_archives import read_eval_archive
from evenhand.data.files.frames import read_parquet
from evenhand.data.files.grids import read_delimited
from evenhand.data.files.objects import read_json
from evenhand.data.files.rows import Sheet
from evenhand.data.files.source import MAX_STREAMED_BYTES, SourceFile, check_size
from evenhand.data.files.workbooks import read_workbook
from evenhand.data.files.yaml_files import read_yaml

FileReader = Callable[[SourceFile], Sheet]

READERS: dict[str, FileReader] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".yaml": read_yaml,
    ".yml": read_yaml,
    ".eval": read_eval_archive,
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
    ".xls": read_workbook,
    ".ods": read_workbook,
    ".parquet": read_parquet,
}
"""The reader for each suffix, in lower case. A file with any other suffix is read as delimited text."""


def read_file(file: SourceFile) -> Sheet:
    """Open a file with the reader for its format, or raise an `InputError` that says why it cannot be read."""
    path = file.path
    try:
        check_size(path, path.stat().st_size, MAX_STREAMED_BYTES, "Split it into smaller files.")
        if not path.is_file():
            raise InputError(f"{path} is a folder or a pipe, not a file.")
        if file.starts_with(b"```"):
            raise InputError(f"{path} is inside a Markdown fence. Delete the lines of backticks around it.")
        if path.suffix.lower() == ".evenhand":
            target = as_typed(f"--target run:{path}", f'targets="run:{path}"')
            raise InputError(f"{path} is an exported run. To judge its outputs, give the file of cases, and {target}.")
        reader = _reader_for(file)
        sheet = reader(file)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except UnicodeError:
        encoding = as_typed("--encoding", "encoding=")
        raise InputError(f"{path} is not all in one encoding. Name it with {encoding}, or save it as UTF-8.") from None
    if reader is read_delimited and path.suffix.lower() not in (*READERS, ".txt"):
        return replace(sheet, advice=f" It was read as CSV, because its suffix is none of {' '.join(READERS)}.")
    return sheet


def _reader_for(file: SourceFile) -> FileReader:
    """Choose a reader by the file's suffix, except for JSON or a workbook that was saved under the wrong name."""
    reader = READERS.get(file.path.suffix.lower(), read_delimited)
    if reader not in (read_yaml, read_eval_archive) and (file.rows_path or file.starts_with(b'{"', b"[{")):
        return read_json
    is_zipped = file.starts_with(b"PK\x03\x04")
    if is_zipped and reader in (read_delimited, read_parquet):
        return read_workbook
    return reader
