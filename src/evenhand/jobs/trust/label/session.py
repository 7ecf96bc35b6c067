"""Applying the labelling page's requests to the labels file, and choosing the case that each tab shows next."""

import threading
from dataclasses import dataclass, replace
from typing import Any, Literal

from evenhand.core.errors import InputError
from evenhand.jobs.labels.backup import LabelValue, RaterAnswer
from evenhand.jobs.trust.label.label_file import LabelFile
from evenhand.jobs.trust.label.panels import case_excerpt, case_panels

_CONFLICT = (
    "This one has just been labelled somewhere else, as marked. Answer again to change that, or skip to keep it."
)


@dataclass(frozen=True, slots=True)
class PageRequest:
    """One request from a browser tab.

    Attributes:
        tab: A name that the tab made up for itself.
        action: "show" asks for the next case, "list" for the answers so far, and "revisit" for the skipped cases again.
            The others are about one case: "open" only shows it, and "undo" sets its label and stays on it.
        key: The key of that case.
        label: The label to give it or, for "undo", the one to restore.
        note: The rater's note.
        seen: What the tab believes that the file holds for the case. A request overwrites nothing that it has not seen.
    """

    tab: str
    action: Literal["show", "list", "open", "label", "skip", "undo", "revisit"]
    key: str = ""
    label: LabelValue = None
    note: str = ""
    seen: RaterAnswer = RaterAnswer()  # noqa: RUF009


class LabellingSession:
    """The state that all the tabs share while one file is labelled.

    Attributes:
        labels: The file.
        lock: It is held while a request is handled, so whoever takes it knows that no label is half written.
    """

    def __init__(self, labels: LabelFile) -> None:
        self.labels = labels
        self.lock = threading.Lock()
        self._key_by_tab: dict[str, str] = {}
        self._excerpts: dict[tuple[str, str | None], str] = {}

    def handle(self, request: PageRequest) -> dict[str, Any]:
        """Apply a request, and return what its tab is to show next. Any change is on disk when this returns."""
        with self.lock:
            self.labels.sync()
            state = self._apply(request)
            notices, self.labels.notices = self.labels.notices, []
            return state | {"notices": notices}

    def _apply(self, request: PageRequest) -> dict[str, Any]:
        labels = self.labels
        if request.action == "show":
            return self._page_state(request.tab)
        if request.action == "list":
            waiting = set(labels.waiting)
            numbered = enumerate(labels.asked, 1)
            return {"answers": [self._summary(key, number) for number, key in numbered if key not in waiting]}
        if request.action == "revisit":
            labels.save({key: replace(labels.answer(key), skipped=False) for key in labels.skipped})
            return self._page_state(request.tab)
        self._check_up_to_date(request)
        if request.action == "open":
            return self._page_state(request.tab, request.key)
        if not self._save_answer(request):
            return self._page_state(request.tab, request.key) | {"conflict": _CONFLICT}
        saved = {"saved": self._summary(request.key, labels.asked.index(request.key) + 1)}
        return self._page_state(request.tab, request.key if request.action == "undo" else None) | saved

    def _summary(self, key: str, number: int) -> dict[str, Any]:
        """Return a case's line in the list of answers."""
        answer = self.labels.answer(key)
        side = str(answer.label) if answer.label in ("a", "b") else None
        if (key, side) not in self._excerpts:
            self._excerpts[key, side] = case_excerpt(self.labels.shown(key), side)
        excerpt = self._excerpts[key, side]
        words = "Skipped" if answer.skipped and answer.label is None else self.labels.form.worded(answer.label)
        return {"key": key, "number": number, "excerpt": excerpt, "answer": words, "note": answer.note}

    def _check_up_to_date(self, request: PageRequest) -> None:
        sets_label = request.action == "label" or (request.action == "undo" and request.label is not None)
        if request.key not in self.labels.asked or (sets_label and not self.labels.form.accepts(request.label)):
            raise InputError("This page is out of date. Reload it.")

    def _save_answer(self, request: PageRequest) -> bool:
        """Save the request's answer, and return whether all of it was taken.

        A label that the tab has not seen is kept instead of the tab's. A note that it has not seen is added to.
        """
        current = self.labels.answer(request.key)
        skipped = request.action == "skip"
        conflict = not skipped and current.label not in (request.seen.label, request.label)
        label = current.label if skipped or conflict else request.label
        note = request.note
        if current.note not in (request.seen.note, request.note):
            note = f"{current.note}\n{request.note}".strip()
        self.labels.save({request.key: RaterAnswer(label=label, note=note, skipped=skipped and label is None)})
        return not conflict

    def _page_state(self, tab: str, key: str | None = None) -> dict[str, Any]:
        """Return the counts and the case for a tab to show: the one with this key, or else the next that is waiting."""
        labels = self.labels
        previous_key = self._key_by_tab.pop(tab, None)
        key = key or self._next_key(previous_key)
        counts = {"total": len(labels.asked), "labelled": labels.labelled, "skipped": len(labels.skipped)}
        if key is None:
            return counts | {"case": None}
        self._key_by_tab[tab] = key
        case = {"key": key, "number": labels.asked.index(key) + 1, "answer": labels.answer(key)}
        return counts | {"case": case | case_panels(labels.shown(key)) | labels.advice(key)}

    def _next_key(self, previous_key: str | None) -> str | None:
        """Return a waiting case: the tab's own if it is still waiting, or else one that no other tab shows, or any."""
        waiting = self.labels.waiting
        if previous_key in waiting:
            return previous_key
        in_other_tabs = set(self._key_by_tab.values())
        for key in waiting:
            if key not in in_other_tabs:
                return key
        return waiting[0] if waiting else None
