"""The `label-studio` layout: tasks with their annotations, in Label Studio's JSON export."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evenhand.core.text import as_text
from evenhand.data.files.columns import Columns
from evenhand.data.files.layouts.records import ToolRecord, ToolRecords, ToolRow, first, not_a, object_in, objects_in


@dataclass(frozen=True, slots=True)
class _Annotation:
    """One person's answers about a task, each under the name of its control."""

    rater: Any
    answers: dict[str, Any]
    remarks: dict[str, str]


@dataclass(frozen=True, slots=True)
class _LabellingTask:
    record: ToolRecord
    data: dict[str, Any]
    annotations: list[_Annotation]


def is_label_studio(value: dict[str, Any]) -> bool:
    """Return whether an object is a task with its annotations."""
    return isinstance(value.get("data"), dict) and isinstance(value.get("annotations"), list)


def read_label_studio(records: ToolRecords) -> Iterator[ToolRow]:
    """Read each task as a case. For a job that reads labels, a task has a row for each person who annotated it."""
    tasks = list(records.each(_task))
    annotations = [annotation for task in tasks for annotation in task.annotations]
    controls = {name for annotation in annotations for name in annotation.answers}
    named = Columns(["label"]).candidates(controls).get("label", [])
    label_control = next(iter(named or controls)) if len(named or controls) == 1 else None
    has_raters = records.wants_labels and any(len(task.annotations) > 1 for task in tasks)
    for task in tasks:
        shown = task.annotations if has_raters else task.annotations[:1]
        for annotation in shown or [_Annotation(None, {}, {})]:
            data = _data(task)
            fields = {
                **data,
                "label": annotation.answers.get(label_control or ""),
                "note": "\n".join(annotation.remarks.values()) or data.get("note"),
                "rater": annotation.rater if has_raters else None,
            }
            answers = {name: answer for name, answer in annotation.answers.items() if name != label_control}
            yield ToolRow(file=task.record.file, fields=fields, columns=answers, original=task.record.value)


def _data(task: _LabellingTask) -> dict[str, Any]:
    """Return a task's own columns. A label among them was imported with the task, and is nobody's annotation."""
    imported_labels = {name for name in task.data if Columns(["label"]).fits([name])}
    data = {f"data.{name}" if name in imported_labels else name: value for name, value in task.data.items()}
    return data if Columns(["id"]).fits(data) else {"id": task.record.value.get("id"), **data}


def _task(record: ToolRecord) -> Iterator[_LabellingTask]:
    value = record.value
    if not isinstance(value.get("data"), dict):
        raise not_a("a task in Label Studio's JSON export. Its JSON-MIN and CSV exports are plain rows", value)
    given = objects_in(value, "annotations", "completions")
    annotations = [_annotation(each) for each in given if not each.get("was_cancelled")]
    yield _LabellingTask(record, value["data"], annotations)


def _annotation(annotation: dict[str, Any]) -> _Annotation:
    answers, remarks = {}, {}
    for result in objects_in(annotation, "result"):
        name = as_text(result.get("from_name") or "label")
        match object_in(result.get("value")):
            case {"text": list(texts)}:
                remarks[name] = "\n".join(map(as_text, texts))
            case {"choices": [answer]} | {"choices": answer} | {"rating": answer} | {"number": answer}:
                answers[name] = answer
            case {"selected": answer} | {"taxonomy": answer} | {"ranker": answer}:
                answers[name] = answer
    rater = annotation.get("completed_by")
    return _Annotation(first(rater, "email", "id") if isinstance(rater, dict) else rater, answers, remarks)
