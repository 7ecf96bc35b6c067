"""Looking at a stored conversation, which needs no judge."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.json_output import to_json_data
from evenhand.core.settings import Settings, load_settings
from evenhand.core.text import as_text, shorten
from evenhand.jobs.grade.grades import Award, Grade, grade_from, unissued
from evenhand.jobs.grade.progress import Standing, basis_of, last_method, latest
from evenhand.jobs.lifecycle import async_twin
from evenhand.judging.checklists.checklist import Checklist, stored_checklist
from evenhand.llm.gateway import current_run
from evenhand.llm.gateway.current import open_run
from evenhand.report.sections import Facts, Section, Table
from evenhand.store.cache import FILE_NAME, Cache
from evenhand.store.conversation_record import Fact
from evenhand.store.conversations import ConversationStore
from evenhand.store.records import read_records


@dataclass(frozen=True)
class Explanation:
    grade: Grade
    current: bool
    """Whether the messages, facts and checklist last used are still those of this grade."""
    history: list[Fact]
    revisions: list[Grade]

    def to_dict(self) -> dict[str, Any]:
        revisions = [each.to_dict() for each in self.revisions]
        return self.grade.in_full() | {
            "current": self.current,
            "history": to_json_data(self.history),
            "revisions": revisions,
        }

    def section(self) -> Section:
        grade = self.grade
        rows = [
            [(each.item or each.dimension) + " (required)" * each.required, each.worth, _why(each)]
            for each in grade.awards
        ]
        issued = f"Revision {grade.revision}, issued {grade.issued}" if grade.revision else "Not issued"
        totals = ", ".join(f"{each.revision} gave {each.total} of {each.out_of}" for each in self.revisions)
        retry = "Add the missing turns" if grade.missing_turns else "Grade it again"
        facts = {
            "Grade": f"{issued}. Method: {grade.method}.",
            "Pass mark": "" if (mark := grade.checklist.pass_mark) is None else f"{mark:g}",
            "Judged by": ", ".join(grade.judges),
            "Metadata": shorten(", ".join(f"{name}: {as_text(each)}" for name, each in grade.metadata.items()), 300),
            "Revisions": f"{totals}. --revision shows one." * (len(self.revisions) > 1),
            "Outdated": "The messages, facts or checklist last used differ from those of this grade."
            * (not self.current),
            "To finish": "" if grade.complete else f"{retry}, or rule on what is unknown with `evenhand correct`.",
        }
        corrected = {fact.item for fact in self.history if not fact.judge}
        log = [[fact.recorded[:19], _logged(fact)] for fact in self.history if fact.item in corrected]
        tables = (
            Table("", ["Item", "Points", "Why"], rows, (0, 2)),
            Table("Corrected items", ["When (UTC)", "Fact"], log, (0, 1)),
        )
        return Section(grade.id, grade.conclusion, [*tables, Facts([each for each in facts.items() if each[1]])])


def _why(award: Award) -> str:
    if award.points is None:
        return "Unknown."
    if award.item is None:
        return award.remark or "No reason is on record."
    if award.corrected:
        return f"{award.remark} {_said(award)}".strip()
    if award.covered:
        return f"{_said(award) or 'Found in the transcript as a whole.'} {award.remark}".strip()
    return f"No turn did this: {award.description.rstrip('.')}. {award.remark}".strip()


def _logged(fact: Fact) -> str:
    if fact.judge:
        return f"{fact.item}, {'covered' if fact.covered else 'taken back'}. {_said(fact)}".strip()
    ruling = f"{fact.points} of {fact.out_of}" if fact.out_of else "covered" if fact.covered else "not covered"
    return f"{fact.item}, {ruling}. Corrected{' by ' + fact.by if fact.by else ''}: {fact.reason} {_said(fact)}".strip()


def _said(row: Award | Fact) -> str:
    return "" if row.turn is None else f'Turn {row.turn}: "{shorten(row.quote or "", 300)}"'


def owner_of(id: str) -> str:
    return f"conversation:{id}"


def checklist_of(store: ConversationStore, fingerprint: str) -> Checklist:
    return stored_checklist(store.checklist(fingerprint))


@check_arguments
def load_conversation(id: str | int, revision: int | None = None) -> dict[str, Any] | None:
    """Return a grade with its messages and facts as plain data, or None if the conversation is not on record.

    Each message has `quotes`: the item, and the `start` and `end` in its text, of each fact that earned points there.

    Args:
        id: The conversation's id.
        revision: The number of an earlier grade. By default it is the last one or, with none, the record as it stands.
    """
    with readable_store(id := str(id).strip()) as store:
        found = explain(store, id, revision)
    return None if found is None else found.to_dict()


aload_conversation = async_twin(load_conversation)


@contextmanager
def readable_store(id: str | None, settings: Settings | None = None) -> Iterator[ConversationStore]:
    """Through the run that is open or, with `settings` or with none open, without taking the write lock."""
    if settings is None and (run := open_run()):
        yield ConversationStore(run.records) if id is None else run.conversations(id)
    else:
        with closing(read_records((settings or load_settings()).records_dir)) as database:
            yield ConversationStore(database)


def explain(store: ConversationStore, id: str, revision: int | None) -> Explanation | None:
    record = store.load(id)
    if record.checklist is None:
        return None
    if revision is not None and not 1 <= revision <= len(record.grades):
        raise InputError(f"{id!r} has no revision {revision}. It has {len(record.grades)}.")
    standing = Standing(record, checklist_of(store, record.checklist), last_method(record))
    grades = [grade_from(record, checklist_of(store, each["checklist"]), each) for each in record.grades]
    stored = record.grades[revision - 1] if revision else latest(record) if grades else None
    grade = grades[stored["revision"] - 1] if stored else unissued(standing)
    turns = [turn for turn in record.turns if stored is None or turn.turn <= stored["last_turn"]]
    current = stored is None or stored["basis"] == basis_of(standing.tally())
    return Explanation(replace(grade, turns=turns), current, record.facts, grades)


def not_on_record(store: ConversationStore, id: str) -> InputError:
    ids = store.ids()
    nearest = unknown_name("conversation", id, ids)
    if ids and len(nearest) < 300:
        return InputError(nearest)
    return InputError(f"There is no conversation {id!r} in {store.database.path.parent}.")


def forget_replies(ids: Sequence[str]) -> None:
    folder = current_run().settings.cache_dir
    if (folder / FILE_NAME).exists():  # The cache may be off now, and have been on before.
        with closing(Cache(folder)) as cache:
            cache.forget(map(owner_of, ids))
