"""The file that settles several raters' labels. It holds every case, and the page asks only about those in dispute."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import as_text, caseless, counted, listed, printable
from evenhand.data.case import PROMPT_FIELDS
from evenhand.data.files import read_rows
from evenhand.jobs.labels.backup import BOTH_WAYS, GAPS_COLUMN, SIDES_COLUMN, STATUS_COLUMN, AnswerHistory, RaterAnswer
from evenhand.jobs.labels.draws import DRAW_COLUMN
from evenhand.jobs.labels.gaps import row_marks
from evenhand.jobs.labels.sampling import ANSWERS_COLUMN, ROW_COLUMN, Cells, Pool, PoolRow
from evenhand.jobs.labels.skips import ADDED, NOT_REACHED
from evenhand.jobs.trust.label.disputes import Opinion, RatedRow, TeamLabels
from evenhand.jobs.trust.label.file_rows import FileRow
from evenhand.jobs.trust.label.label_file import LabelFile, case_key


@dataclass(frozen=True)
class _EveryCase(Pool[list[RatedRow]]):
    """A pool that is taken whole and in order, since the raters' files are the sample."""

    is_numbered: bool = False

    def draw(self, n: int, seed: int) -> list[PoolRow]:
        return [PoolRow(index, rows[0].cells) for index, rows in enumerate(self.items())]


class AgreedFile(LabelFile):
    """A labels file in which each case starts with the label that all its raters gave, or with none if they differ."""

    done = "settled"

    def __init__(self, path: Path, team: TeamLabels) -> None:
        self._deleted, self._team_name = team.deleted, team.name
        self._rated = {case_key(row.cells, team.form): row for rows in team.cases for row in rows}
        pool = _EveryCase(name=team.name, items=lambda: team.cases, rows_of=lambda rows: [row.cells for row in rows])
        super().__init__(path, pool, team.form, n=len(team.cases), seed=0)
        self._follow_raters()

    @property
    def asked(self) -> list[str]:
        """The keys of the cases in dispute."""
        return [key for key in self.entries if self._rated[key].shown is not None]

    def shown(self, key: str) -> Cells:
        return self._rated[key].shown or {}

    def advice(self, key: str) -> dict[str, Any]:
        """Return each rater's answer and note, and the items of a checklist that all of them found."""
        opinions = self._rated[key].opinions
        lists = [each.label for each in opinions if isinstance(each.label, list)]
        found_by_all = [item for item in lists[0] if all(item in other for other in lists)] if lists else None
        disputed_items = {item for items in lists for item in items} - set(found_by_all or ())
        return {"opinions": [self._worded(each, disputed_items) for each in opinions], "ticked": found_by_all}

    def _check_kind(self, path: Path) -> None:
        """Refuse a file that settling did not write, which may be a rater's own, or one settled from other raters."""
        table = read_rows(path, (), ["id", STATUS_COLUMN, ANSWERS_COLUMN])
        if STATUS_COLUMN not in table.fields:
            raise InputError(f"{path} exists, and is not a file of settled labels. Choose another name with --output.")
        given = {caseless(name) for row in self._rated.values() for name in _raters_in(_answers_text(row))}
        earlier = {name for row in table for name in _raters_in(row.text(ANSWERS_COLUMN) or "")}
        if missing := [repr(name) for name in sorted(earlier) if caseless(name) not in given]:
            raise InputError(
                f"{path} has labels by {listed(missing)}, and {self._team_name} have none under that name. Their "
                "disputes would look agreed, so give their labels too. To start a new file without them, choose "
                f"another name with --output. If a rater's file was only renamed, delete the `{ANSWERS_COLUMN}` column."
            )

    def _worded(self, opinion: Opinion, disputed_items: set[str]) -> dict[str, Any]:
        answers = [self.form.worded(opinion.label)]
        if isinstance(opinion.label, list):
            options = (option for option in self.form.options if option.value in disputed_items)
            answers = [f"{'Yes' if each.value in opinion.label else 'No'}: {each.text}" for each in options]
        return {"rater": printable(opinion.rater), "answers": answers, "note": printable(opinion.oriented_note)}

    def _follow_raters(self) -> None:
        """Bring up to date each label that came from the raters. One that a person settled or edited stays."""
        changes, overruled = {}, []
        for key, entry in self.entries.items():
            answer, agreed = self.answer(key), self._agreed_answer(key)
            if answer.from_raters or (agreed.label is not None and answer.label is None):
                changes[key] = agreed
            elif agreed.label not in (None, answer.label):
                overruled.append(repr(entry.cells["id"]))
        self.save(changes)
        if overruled:
            labels = counted(len(overruled), "label")
            warn_all([f"{self.path} keeps {labels} of its own where the raters agree on another: {listed(overruled)}."])

    def _agreed_answer(self, key: str) -> RaterAnswer:
        rated = self._rated[key]
        if rated.shown is not None or not rated.opinions:
            return RaterAnswer()
        notes = [f"{each.rater}: {each.oriented_note}" for each in rated.opinions if each.note]
        return RaterAnswer(label=rated.opinions[0].label, note="\n".join(notes), from_raters=True)

    def _take_edits(self, key: str, row: FileRow) -> None:
        """With no backup, only its status shows that a label now in dispute came from raters, and was never settled."""
        is_new = key not in self._histories
        super()._take_edits(key, row)
        if is_new and self._rated[key].shown is not None and row.added.get(STATUS_COLUMN) in ("agreed", "one rater"):
            self._answers[key] = replace(self.answer(key), from_raters=True)

    def save(self, changes: dict[str, RaterAnswer]) -> None:
        reached = {key: self._rated[key].was_reached for key in self.entries}
        went_on = any(changes.get(key, self.answer(key)).label is not None for key in reached if not reached[key])
        self._row_marks = row_marks(dict.fromkeys(reached, True) if went_on else reached)
        super().save(changes)

    def _history_with(self, key: str, answer: RaterAnswer) -> AnswerHistory:
        return replace(super()._history_with(key, answer), status=self._status(key, answer))

    def _row_to_write(self, key: str, answer: RaterAnswer, revision: str) -> Cells:
        row = super()._row_to_write(key, answer, revision) | {STATUS_COLUMN: self._status(key, answer)}
        if "output" in row:  # Only its place tells a further column that was shown from one that was just kept.
            first = ("id", "prompt_id", *PROMPT_FIELDS, *self._rated[key].before_output, "trajectory", "output")
            row = {name: row[name] for name in first if name in row} | row
        row.pop(SIDES_COLUMN, None)  # The raters' files may have been mended since it was written.
        row |= {ANSWERS_COLUMN: _answers_text(self._rated[key]) or None, ROW_COLUMN: self._row_marks[key]}
        row |= {GAPS_COLUMN: self._deleted or None, DRAW_COLUMN: self._rated[key].draws}
        return row | ({SIDES_COLUMN: BOTH_WAYS} if self._rated[key].seen_both_ways else {})

    def _status(self, key: str, answer: RaterAnswer) -> str:
        rated = self._rated[key]
        if answer.label is None:
            return rated.blank_status if rated.shown is None else "disputed"
        if not rated.opinions and rated.blank_status == NOT_REACHED:
            return ADDED
        # A person's decision stays theirs, even if the raters who are now given all say the same.
        if answer.label != self._agreed_answer(key).label or (self._was_in_dispute(key) and not answer.from_raters):
            return "settled"
        return "agreed" if len(rated.opinions) > 1 else "one rater"

    def _was_in_dispute(self, key: str) -> bool:
        status = self._histories.get(key, AnswerHistory()).status or self.entries[key].added.get(STATUS_COLUMN)
        return status in ("disputed", "settled")


def _answers_text(row: RatedRow) -> str:
    """Return a line for each rater. It has a word in it, since a spreadsheet would take "1: 3" for a time."""
    lines = []
    for each in row.opinions:
        note = f": {each.oriented_note}" if each.note else ""
        lines.append(" ".join(printable(f"{each.rater} said {as_text(each.label)}{note}").split()))
    return "\n".join(lines)


def _raters_in(answers: str) -> list[str]:
    """Return the names in an `_answers_text`, without any apostrophe that kept it from being a formula."""
    return re.findall(r"^'?(.+?) said ", answers, re.MULTILINE)
