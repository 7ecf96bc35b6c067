"""Reading a stored conversation and explaining its grade. No judge is needed for that."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from evenhand.core.advice import option
from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.json_output import to_json_data
from evenhand.core.settings import Settings, load_settings
from evenhand.core.text import as_text, shorten
from evenhand.jobs.grade.assessment import Assessment, basis_of, last_grade, last_method
from evenhand.jobs.grade.grades import Award, Grade, correction_text, grade_from, unissued_grade
from evenhand.jobs.lifecycle import async_twin
from evenhand.judging.checklists.checklist import Checklist, stored_checklist
from evenhand.llm.gateway import current_run
from evenhand.llm.gateway.current import open_run
from evenhand.report.sections import Facts, Section, Table
from evenhand.store.cache import FILE_NAME, Cache
from evenhand.store.conversation_record import Fact
from evenhand.store.conversations import ConversationStore
from evenhand.store.records import read_records


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """One grade of a conversation, with all of the conversation's facts and revisions."""

    grade: Grade
    current: bool
    """Whether the messages, facts and checklist last used are still those of this grade."""
    history: list[Fact]
    revisions: list[Grade]
    now: Grade | None = None
    """If it is not `current`, the grade that is: the last revision, or else that of the record as it stands."""

    def to_dict(self) -> dict[str, Any]:
        """Return it as plain data."""
        return self.grade.in_full() | {
            "current": self.current,
            "history": to_json_data(self.history),
            "revisions": [revision.to_dict() for revision in self.revisions],
        }

    def section(self) -> Section:
        """Return it as a section of a report."""
        tables = [self._awards_table(), self._corrections_table()]
        return Section(self.grade.id, self.grade.conclusion, [*tables, self._facts()])

    def _awards_table(self) -> Table:
        rows = []
        for award in self.grade.awards:
            name = award.item or award.dimension
            if award.required:
                name += " (required)"
            rows.append([name, award.worth, _explain_award(award)])
        return Table("", ["Item", "Points", "Why"], rows, (0, 2))

    def _corrections_table(self) -> Table:
        """Return a table of every fact about the items that a person has corrected."""
        corrected = {fact.item for fact in self.history if not fact.judge}
        rows = [[fact.recorded[:19], _describe_fact(fact)] for fact in self.history if fact.item in corrected]
        return Table("Corrected items", ["When (UTC)", "Fact"], rows, (0, 1))

    def _facts(self) -> Facts:
        grade = self.grade
        issued = f"Revision {grade.revision}, issued {grade.issued}" if grade.revision else "Not issued"
        facts = {"Grade": f"{issued}. Method: {grade.method}."}
        if grade.checklist.pass_mark is not None:
            facts["Pass mark"] = f"{grade.checklist.pass_mark:g}"
        facts["Judged by"] = ", ".join(grade.judges)
        metadata = ", ".join(f"{name}: {as_text(value)}" for name, value in grade.metadata.items())
        facts["Metadata"] = shorten(metadata, 300)
        if len(self.revisions) > 1:
            totals = ", ".join(f"{past.revision} gave {past.total} of {past.out_of}" for past in self.revisions)
            facts["Revisions"] = f"{totals}. {option('revision')} shows one."
        if not self.current:
            facts["Outdated"] = "The messages, facts or checklist last used differ from those of this grade."
        if not grade.complete:
            next_step = "Add the missing turns" if grade.missing_turns else "Grade it again"
            facts["To finish"] = f"{next_step}, or rule on what is unknown with `evenhand correct`."
        return Facts([(label, text) for label, text in facts.items() if text])


def _explain_award(award: Award) -> str:
    if award.points is None:
        return "Unknown."
    if award.item is None:
        return award.remark or "No reason is on record."
    if award.corrected:
        return f"{award.remark} {_citation(award)}".strip()
    if award.covered:
        evidence = _citation(award) or "Found in the transcript as a whole."
        return f"{evidence} {award.remark}".strip()
    return f"No turn did this: {award.description.rstrip('.')}. {award.remark}".strip()


def _describe_fact(fact: Fact) -> str:
    if fact.judge:
        finding = "covered" if fact.covered else "taken back"
        return f"{fact.item}, {finding}. {_citation(fact)}".strip()
    if fact.out_of:
        finding = f"{fact.points} of {fact.out_of}"
    elif fact.covered:
        finding = "covered"
    else:
        finding = "not covered"
    return f"{fact.item}, {finding}. {correction_text(fact.by, fact.reason)} {_citation(fact)}".strip()


def _citation(finding: Award | Fact) -> str:
    """Return the turn and the quote behind a finding, or "" if it names no turn."""
    if finding.turn is None:
        return ""
    return f'Turn {finding.turn}: "{shorten(finding.quote or "", 300)}"'


def cache_owner(id: str) -> str:
    """Return the name under which a conversation's replies are cached, so that they can be deleted with it."""
    return f"conversation:{id}"


def load_checklist(store: ConversationStore, fingerprint: str) -> Checklist:
    """Return the stored checklist that has this fingerprint."""
    return stored_checklist(store.checklist(fingerprint))


@check_arguments
def load_conversation(id: str | int, revision: int | None = None) -> dict[str, Any] | None:
    """Return a grade with its messages and facts as plain data, or None if the conversation is not on record.

    Each message has `quotes`: the item, and the `start` and `end` in its text, of each fact that earned points there.

    Args:
        id: The conversation's id.
        revision: The number of an earlier grade. By default it is the last one or, with none, the record as it stands.
    """
    id = str(id).strip()
    with readable_store(id) as store:
        explanation = explain(store, id, revision)
    return None if explanation is None else explanation.to_dict()


aload_conversation = async_twin(load_conversation)


@contextmanager
def readable_store(id: str | None, settings: Settings | None = None) -> Iterator[ConversationStore]:
    """Open the store to read one conversation or, if `id` is None, all of them.

    It is the store of the run that is open. With `settings`, or with no run, it is opened without the write lock.
    """
    run = open_run() if settings is None else None
    if not run:
        with closing(read_records((settings or load_settings()).records_dir)) as database:
            yield ConversationStore(database)
    elif id is None:
        yield ConversationStore(run.records)
    else:
        yield run.conversations(id)


def explain(store: ConversationStore, id: str, revision: int | None) -> Explanation | None:
    """Return the explanation of a revision, by default the last, or None if the conversation is not on record."""
    record = store.load(id)
    if record.checklist is None:
        return None
    if revision is not None and not 1 <= revision <= len(record.grades):
        raise InputError(f"{id!r} has no revision {revision}. It has {len(record.grades)}.")
    assessment = Assessment(record, load_checklist(store, record.checklist), last_method(record))
    revisions = [grade_from(record, load_checklist(store, stored["checklist"]), stored) for stored in record.grades]
    now = None
    if revisions:
        stored = record.grades[revision - 1] if revision else last_grade(record)
        turns = [turn for turn in record.turns if turn.turn <= stored["last_turn"]]
        grade = replace(revisions[stored["revision"] - 1], turns=turns)
        basis = basis_of(assessment.tally())
        current = stored["basis"] == basis
        if not current:
            last = last_grade(record)
            now = revisions[last["revision"] - 1] if last["basis"] == basis else unissued_grade(assessment)
    else:
        grade = replace(unissued_grade(assessment), turns=record.turns)
        current = True
    return Explanation(grade=grade, current=current, history=record.facts, revisions=revisions, now=now)


def not_on_record(store: ConversationStore, id: str) -> InputError:
    """Return the error for an unknown id. It suggests other ids if that can be done briefly."""
    ids = store.ids()
    with_suggestions = unknown_name("conversation", id, ids)
    if ids and len(with_suggestions) < 300:
        return InputError(with_suggestions)
    return InputError(f"There is no conversation {id!r} in {store.database.path.parent}.")


def forget_replies(ids: Sequence[str]) -> None:
    """Delete the cached replies about these conversations."""
    folder = current_run().settings.cache_dir
    if (folder / FILE_NAME).exists():  # The cache may be off now, and have been on before.
        with closing(Cache(folder)) as cache:
            cache.forget(map(cache_owner, ids))
