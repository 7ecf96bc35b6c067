"""Taking the images in a source's rows: which column has them, and which folders their paths may lead into."""

from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.notes import warn_all
from evenhand.core.text import counted
from evenhand.data.case import FIELDS, Case
from evenhand.data.files import ReadOptions, Row, Rows
from evenhand.data.files.columns import fold_name
from evenhand.data.images.marking import IMAGE_COLUMNS, ImageMarker, ImageRules, may_hold_image
from evenhand.data.images.opening import ImageOpener, Spool

_CHOICES = ("send", "omit")


class RowImages:
    """Marks the images in the cases of one source.

    Args:
        rows: The source's rows.
        shown: The columns that a judge may be shown. The images in any other are left as they are.
        model_columns: The columns that hold models' outputs.
        reading: How the source is read.
    """

    def __init__(
        self, rows: Rows, shown: Collection[str], model_columns: Collection[str], reading: ReadOptions
    ) -> None:
        choice = reading.get("images", "send")
        if choice not in _CHOICES:
            raise InputError(unknown_name(f"value of {as_typed('--images', 'images=')}", choice, _CHOICES))
        self._name = rows.name
        self._omits = choice == "omit"
        self._shown = set(map(fold_name, shown))
        self._omitted: set[tuple[str, int]] = set()
        self._has_warned = False

        left_out = set(map(fold_name, rows.layouts[0].sheet.left_out))
        others = [] if left_out & set(IMAGE_COLUMNS) else [each for each in rows.others if each not in model_columns]
        self._columns = [column for column in others if fold_name(column) in IMAGE_COLUMNS]
        self._allowed = _allowed_folders(reading.get("image_folder"))
        self._working_folder = Path.cwd().resolve()  # Now, because a target may change it.
        self._spool = Spool()

    def marked(self, row: Row, case: Case, messages: Any) -> tuple[Case, Any]:
        """Return a row's case and its messages, with a mark in place of each image."""
        shown = [name for name in case.metadata if fold_name(name) in self._shown] if self._shown else []
        values = [case.output, case.input, case.context, case.expected, case.trajectory, case.system, messages]
        if not self._columns and not may_hold_image([*values, *(case.metadata[name] for name in shown)]):
            return case, messages

        marker = ImageMarker(self._rules_for(row))
        metadata = dict(case.metadata)
        for name in self._columns:
            metadata[name] = marker.column(metadata[name])
        for name in shown:
            metadata[name] = marker.marked(metadata[name])
        fields: Mapping[str, Any] = {name: marker.marked(getattr(case, name)) for name in (*FIELDS, "system")}
        messages = marker.marked(messages)
        if self._omits and marker.images:
            self._omitted.add(row.place)
        return replace(case, **fields, metadata=metadata, images=marker.images), messages

    def _rules_for(self, row: Row) -> ImageRules:
        """Rows in memory are the program's own, so their column may lead anywhere. Their messages may be a model's."""
        folder = row.folder
        folders = list(dict.fromkeys([folder or self._working_folder, *self._allowed]))
        opener = ImageOpener(folders=folders, spool=self._spool if folder else None)
        return ImageRules(in_values=opener, in_column=replace(opener, anywhere=folder is None), omit=self._omits)

    def unreported(self) -> "RowImages":
        """Return one that marks images alike, for rows that the job may not judge, and that it says nothing of."""
        twin = copy(self)
        twin._omitted, twin._has_warned = set(), True
        return twin

    def warn_of_omitted(self) -> None:
        """Say in how many rows images were omitted, if in any. Call it once the rows have been read."""
        if self._omitted and not self._has_warned:
            self._has_warned = True
            warn_all([f"Images were omitted from {counted(len(self._omitted), 'row')} of {self._name}."])


def _allowed_folders(folder: Any) -> list[Path]:
    if folder is None:
        return []
    if not Path(folder).expanduser().is_dir():
        raise InputError(f"{as_typed('--image-folder', 'image_folder')}: there is no folder {folder}.")
    return [Path(folder).expanduser().resolve()]
