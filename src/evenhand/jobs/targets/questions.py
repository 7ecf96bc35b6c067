"""Cases as questions, whatever outputs their file holds."""

from collections import defaultdict
from dataclasses import replace

from evenhand.core.advice import field_option, option
from evenhand.core.errors import InputError
from evenhand.core.text import as_text, fingerprint
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.chats.conversations import is_conversation, split_conversation, split_prompt
from evenhand.jobs.on_disk import DiskList

MAX_TRIALS = 1000


def questions_in(cases: Cases) -> DiskList[Case]:
    """Return a question for each row or, in a file of several models' answers, for each prompt and trial."""
    questions = DiskList[Case]()
    seen: set[object] = set()
    times_answered: defaultdict[tuple[str, str], int] = defaultdict(int)
    for row, (case, *others) in cases.by_row():
        key: object = row.place
        if case.model and not others and None not in (case.input, case.output):
            times_answered[case.model, case.prompt_and_trial] += 1
            key = case.prompt_and_trial, times_answered[case.model, case.prompt_and_trial]
        if key not in seen:
            seen.add(key)
            questions.append(as_question(case))
    if "id" in cases.rows.fields:  # Rows with ids of their own are different cases, however alike they look.
        return questions
    return _with_repeats_as_trials(questions)


def _with_repeats_as_trials(questions: DiskList[Case]) -> DiskList[Case]:
    """Number the rows that are exact repeats, unless the file numbers its trials itself."""
    if any(question.trial is not None for question in questions):
        return questions
    contents = [fingerprint(question.prompt, question.prompt_id, as_text(question.metadata)) for question in questions]
    if len(set(contents)) == len(contents) or not all(question.prompt or question.fault for question in questions):
        return questions
    seen: defaultdict[str, int] = defaultdict(int)
    numbered = DiskList[Case]()
    for question, content in zip(questions, contents, strict=True):
        seen[content] += 1
        numbered.append(replace(question, trial=seen[content]))
    return numbered


def validate_trials(trials: int, *, has_targets: bool) -> None:
    """Raise `InputError` if a job cannot run this many trials."""
    if not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"{option('trials')} must be from 1 to {MAX_TRIALS:,}, not {trials}.")
    if trials > 1 and not has_targets:
        raise InputError(
            f"{option('trials')} runs a target several times, and there is none. "
            "In a file of outputs, number the trials in a `trial` column."
        )


def with_trials(questions: DiskList[Case], trials: int, source: str) -> DiskList[Case]:
    """Return each question so many times, with its trials numbered from 1."""
    if trials == 1:
        return questions
    if any(question.trial is not None for question in questions):
        raise InputError(
            f"{source} has trials of its own, as repeated rows or in a `trial` column, so it does not go with "
            f"{option('trials')}. If that column means something else, add {field_option('trial', '')}."
        )
    return DiskList(replace(question, trial=trial) for question in questions for trial in range(1, trials + 1))


def trial_order(case: Case) -> tuple[int, str]:
    """Return a key that sorts trials, whether they have numbers, names or neither."""
    name = "" if case.trial is None else str(case.trial)
    return len(name), name


def as_question(case: Case) -> Case:
    """Return a case without its steps. A conversation that does not end with the assistant's message is all input."""
    if is_conversation(case.trajectory) and case.is_conversation:
        _, asked, answer = split_conversation(case.trajectory[-1:])
        if answer is None and asked is not None:
            case = replace(case, input=split_prompt(case.trajectory).input, output=None)
    return replace(case, trajectory=None)
