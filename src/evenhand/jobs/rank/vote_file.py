"""Reads a file of votes, with the columns `model_a`, `model_b` and `winner`, into arrays."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Unpack
from unicodedata import normalize

import numpy as np

from evenhand.core.errors import InputError
from evenhand.data.case import Case
from evenhand.data.cases.loader import check_spelling
from evenhand.data.files import Dataset, ReadOptions, Row, Rows, Source
from evenhand.data.files.columns import Columns
from evenhand.evidence.bradley_terry import Votes
from evenhand.evidence.grouped import Mask
from evenhand.evidence.intervals import Floats
from evenhand.evidence.newton import Indices
from evenhand.evidence.units import UnitCount, Units, find_units
from evenhand.jobs.answers import MAX_MODELS, check_field
from evenhand.jobs.labels.spellings import read_winner
from evenhand.jobs.selection import selected_rows
from evenhand.judging.results.pairs import Winner
from evenhand.report.progress import Progress


@dataclass(frozen=True, slots=True, kw_only=True)
class VoteFile:
    """The contents of a file of votes.

    Attributes:
        models: The models' names, in the order of their numbers. One that met only itself is left out.
        votes: A vote for each usable row, in the file's order. This includes votes between a model and itself.
        lengths: The lengths of each vote's two answers, if they were asked for.
        units: What tells each vote's unit from the others. The units' numbers are in `votes`.
        without_prompt: How many votes name no prompt. Each is a unit by itself, unless it shares an id.
        faults: What is wrong with each row that `skip_invalid` let through.
    """

    models: list[str]
    votes: Votes
    lengths: Floats | None
    units: Units
    without_prompt: int
    faults: list[str]

    def count_units(self, rows: Indices) -> UnitCount:
        """Return how many units some of the votes are, such as a slice's."""
        return UnitCount(len(np.unique(self.votes.prompt[rows])), self.units.select(rows).count().by)


class _VotedPrompt(NamedTuple):
    """What a row says of the prompt that it is a vote on, under the names of a case's fields."""

    prompt_id: str | None = None
    input: str | None = None
    system: str | None = None
    context: str | None = None
    expected: str | None = None
    id: str | None = None

    @classmethod
    def of(cls, row: Row) -> "_VotedPrompt":
        """Read only as much as could decide the row's unit, so that many votes have few distinct prompts."""
        if prompt_id := row.text("prompt_id"):
            return cls(prompt_id=prompt_id)
        context = row.text("context")
        if (question := row.text("prompt")) and question.strip():
            return cls(input=question, system=row.text("system"), context=context, expected=row.text("expected"))
        return cls(context=context, id=row.text("id") or None)

    @property
    def is_unknown(self) -> bool:
        return not (self.prompt_id or self.input or (self.context or "").strip())


@dataclass(frozen=True, slots=True, kw_only=True)
class _DistinctVote:
    """Two models and a winner, as one or more rows spell them. A million rows have few of these, each read once."""

    first_row: Row
    model_a: str
    model_b: str
    winner: str

    @property
    def winner_by_name(self) -> Winner | None:
        """The side that won, if `winner` is the name of one of the two models."""
        sides = {self.model_a.casefold(): Winner.A, self.model_b.casefold(): Winner.B}
        return sides.get(self.winner.strip().casefold())


@dataclass(frozen=True, slots=True, kw_only=True)
class _NumberedRows:
    """A file's distinct votes and prompts, and for each row the number of its distinct vote and of its prompt."""

    distinct_votes: list[_DistinctVote]
    distinct_prompts: list[_VotedPrompt]
    vote_numbers: Indices
    prompt_numbers: Indices


def open_votes(source: Source, *, with_lengths: bool, **reading: Unpack[ReadOptions]) -> Rows:
    """Return a source's rows. Only the fields that its units need are asked for, so no other can be ambiguous."""
    required, optional = ["model_a", "model_b", "winner"], ["prompt_id", "prompt"]
    if with_lengths:
        optional += ["length_a", "length_b", "output_a", "output_b"]
    dataset = Dataset(source, Columns(required, optional), **reading)
    if not dataset.has("prompt_id"):
        optional += ["context", "system", "expected"] if dataset.has("prompt") else ["context", "id"]
    return selected_rows(dataset.rows(Columns(required, optional)), _prompts_in, reading)


def _prompts_in(table: Rows) -> Iterator[tuple[Row, list[Case]]]:
    return ((row, [Case(**_VotedPrompt.of(row)._asdict())]) for row in table)


def read_vote_file(table: Rows, progress: Progress, *, with_lengths: bool) -> VoteFile:
    """Read and check every row, and number the models and prompts."""
    faults: list[str] = []
    rows = _number_rows(progress.track("Reading votes", usable_rows(table, faults)))
    lengths = _read_lengths(table) if with_lengths else None

    distinct = rows.distinct_votes
    between_two = [vote for vote in distinct if vote.model_a != vote.model_b]
    models = sorted({model for vote in between_two for model in (vote.model_a, vote.model_b)})
    check_spelling(models, table.name)
    check_field(models, table.name)

    units = find_units(Case(**prompt._asdict()) for prompt in rows.distinct_prompts).select(rows.prompt_numbers)
    lacks_prompt = np.array([prompt.is_unknown for prompt in rows.distinct_prompts])[rows.prompt_numbers]
    lacks_id = np.array([prompt.id is None for prompt in rows.distinct_prompts])[rows.prompt_numbers]

    number_of = {model: number for number, model in enumerate(models)}
    shares = [np.nan if winner is None else winner.share for winner in _read_winners(distinct)]
    votes = Votes(
        models=len(models),
        first=np.array([number_of.get(vote.model_a, -1) for vote in distinct])[rows.vote_numbers],
        second=np.array([number_of.get(vote.model_b, -1) for vote in distinct])[rows.vote_numbers],
        share=np.array(shares)[rows.vote_numbers],
        prompt=units.numbers(),
    )
    return VoteFile(
        models=models,
        votes=_with_own_units(votes, lacks_prompt & lacks_id, lengths),
        lengths=lengths,
        units=units,
        without_prompt=int(lacks_prompt.sum()),
        faults=faults,
    )


def _with_own_units(votes: Votes, is_alone: Mask, lengths: Floats | None) -> Votes:
    """Make each of some votes a unit by itself. They are numbered by their content, and not by their rows' order."""
    order = np.lexsort((*(() if lengths is None else lengths.T), votes.share, votes.second, votes.first))
    return replace(votes, prompt=np.where(is_alone, len(order) + order.argsort(), votes.prompt))


def usable_rows(table: Rows, faults: list[str] | None = None) -> Iterable[Row]:
    """Return the rows to read as votes. With `skip_invalid`, a row that is no vote is left out and joins `faults`."""

    def is_usable(row: Row) -> bool:
        try:
            _check_vote(row)
        except InputError as error:
            if faults is not None:
                faults.append(str(error))
            return False
        return True

    return filter(is_usable, table) if table.lenient else table


def _check_vote(row: Row) -> None:
    model_a, model_b = row.text("model_a"), row.text("model_b")
    if not model_a or not model_b:
        raise row.error(row.fault or _which_model_is_missing(model_a))
    winner = (row.text("winner") or "").strip().casefold()
    if winner not in (model_a.casefold(), model_b.casefold()):
        read_winner(row, "winner")


def _which_model_is_missing(model_a: str | None) -> str:
    return "model_b is missing." if model_a else "model_a is missing."


def _number_rows(rows: Iterable[Row]) -> _NumberedRows:
    distinct_votes: list[_DistinctVote] = []
    number_of_vote: dict[tuple[str | None, ...], int] = {}
    number_of_prompt: dict[_VotedPrompt, int] = {}
    models: set[str] = set()
    vote_numbers, prompt_numbers = array("q"), array("q")
    for row in rows:
        spelling = row.text("model_a"), row.text("model_b"), row.text("winner")
        number = number_of_vote.get(spelling)
        if number is None:
            model_a, model_b, winner = spelling
            if not model_a or not model_b:
                raise row.error(_which_model_is_missing(model_a))
            models.update((model_a, model_b))
            if len(models) > MAX_MODELS:
                raise row.error(f"there are more than the limit of {MAX_MODELS} models.")
            number = number_of_vote[spelling] = len(distinct_votes)
            distinct_votes.append(
                _DistinctVote(
                    first_row=row,
                    model_a=normalize("NFC", model_a),
                    model_b=normalize("NFC", model_b),
                    winner=normalize("NFC", winner or ""),
                )
            )
        vote_numbers.append(number)
        prompt_numbers.append(number_of_prompt.setdefault(_VotedPrompt.of(row), len(number_of_prompt)))
    return _NumberedRows(
        distinct_votes=distinct_votes,
        distinct_prompts=list(number_of_prompt),
        vote_numbers=np.array(vote_numbers),
        prompt_numbers=np.array(prompt_numbers),
    )


def _read_winners(votes: Sequence[_DistinctVote]) -> list[Winner | None]:
    """Return the side that won each vote. A file names its winners either by side or by model.

    A model that is called "a" can leave it unclear which is meant, and that is an error.
    """
    try:
        sides = [read_winner(vote.first_row, "winner") for vote in votes]
    except InputError:
        return [_winner_by_name_or_side(vote) for vote in votes]
    decided = [(vote, side) for vote, side in zip(votes, sides, strict=True) if side in (Winner.A, Winner.B)]
    if all(vote.winner_by_name is not None for vote, _ in decided):
        for vote, side in decided:
            if vote.winner_by_name != side and vote.model_a != vote.model_b:
                raise vote.first_row.error(
                    f"the winner {vote.winner!r} could be a side or the model of that name. Write model_a or model_b."
                )
    return sides


def _winner_by_name_or_side(vote: _DistinctVote) -> Winner | None:
    if vote.winner_by_name is not None:
        return vote.winner_by_name
    return read_winner(vote.first_row, "winner")


def _read_lengths(table: Rows) -> Floats:
    """Return the lengths of each vote's two answers, as the file states them or else as its outputs have them."""
    columns = set(table.columns)
    if {"length_a", "length_b"} <= columns:
        lengths = ((_stated_length(row, "length_a"), _stated_length(row, "length_b")) for row in usable_rows(table))
    elif {"output_a", "output_b"} <= columns:
        lengths = ((len(row.text("output_a") or ""), len(row.text("output_b") or "")) for row in usable_rows(table))
    else:
        raise InputError(f"{table.name}: to control for length, add length_a and length_b, or output_a and output_b.")
    return np.fromiter(lengths, dtype=(float, 2))


def _stated_length(row: Row, column: str) -> float:
    length = row.number_in(column)
    if length is None or length < 0:
        raise row.error(f"{column} must be a number, 0 or more.")
    return length
