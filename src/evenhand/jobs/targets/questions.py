"""Cases as questions, whatever outputs their file holds."""

from dataclasses import replace

from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.values import is_conversation, split_conversation


def questions_in(cases: Cases) -> list[Case]:
    """One for each row. In a file of several models' answers, one for each prompt."""
    questions: dict[object, Case] = {}
    for row, (case, *others) in cases.by_row():
        repeated = case.model and not others and None not in (case.input, case.output)
        questions.setdefault(case.prompt if repeated else row.place, as_question(case))
    return list(questions.values())


def as_question(case: Case) -> Case:
    """A conversation that does not end with the assistant's message holds no answer, and is all input."""
    if is_conversation(case.trajectory) and case.is_conversation:
        _, asked, answer = split_conversation(case.trajectory[-1:])
        if answer is None and asked is not None:
            case = replace(case, input=split_conversation(case.trajectory, object())[1], output=None)
    return replace(case, trajectory=None)
