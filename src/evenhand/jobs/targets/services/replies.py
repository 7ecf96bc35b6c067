"""Reading a service's reply, which is JSON, plain text or a stream of events, into the fields of an output."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from evenhand.core.advice import reply_option
from evenhand.core.emptiness import is_hollow, is_invisible
from evenhand.core.errors import InputError
from evenhand.core.text import as_text, join_pieces, listed, shorten
from evenhand.data.chats.conversations import conversation_in
from evenhand.data.chats.frameworks import in_reply
from evenhand.data.chats.keys import Keys
from evenhand.data.files.paths import compile_path, texts_by_path
from evenhand.data.text_parts import with_parts_joined
from evenhand.jobs.targets.call_outcomes import with_failures_noted, with_interrupt_noted
from evenhand.jobs.targets.left_out import calls_left_out
from evenhand.jobs.targets.returned import WHOLE_REPLY, fields_in, is_cost
from evenhand.jobs.targets.services.absent_keys import absent_key
from evenhand.jobs.targets.services.blanks import NoTextFound, has_no_text, is_standard_path
from evenhand.jobs.targets.services.bodies import ReplyBody
from evenhand.jobs.targets.services.description import HttpTargetError
from evenhand.jobs.targets.services.endings import (
    END_OF_STREAM,
    UNNAMED,
    SeenEndings,
    bad_reason,
    error_at_end,
    missing_end,
    model_replies,
    reaches_end,
)
from evenhand.jobs.targets.services.events import (
    NOT_JSON,
    StreamEvent,
    json_in,
    quoted_kinds,
    rounds_in,
    start_of_json,
    starts_as_object,
    with_end_emptied,
)
from evenhand.jobs.targets.services.fragments import with_calls_joined
from evenhand.jobs.targets.services.reply_checks import FailedReply, check_objects_are_whole, check_reports_no_error
from evenhand.jobs.targets.services.tool_events import with_events_read
from evenhand.jobs.targets.services.variables import Variables
from evenhand.jobs.targets.sessions import Session
from evenhand.jobs.targets.threads import thread_in
from evenhand.judging.metrics.sent import ALSO_DONE, ALSO_SAID

_END_MARK = {"event": UNNAMED, "data": END_OF_STREAM}


class OtherFieldNotFound(InputError):
    """A reply's output was found, and its context, trajectory or cost was not."""


def finds_messages(path: str) -> bool:
    """Return whether the path of an output says that it finds messages, which are a trajectory too."""
    return path.strip().endswith("messages")


def _gathered(found: Sequence[Any]) -> list[Any]:
    return [item for each in found for item in (each if isinstance(each, list) else [each])]


def _in_rounds(documents: Sequence[Any], rounds: Sequence[Sequence[StreamEvent]]) -> list[list[Any]]:
    """Return the documents of some events, divided as the events are."""
    left = iter(documents)
    return [list(islice(left, len(each))) for each in rounds]


def _is_like_data(text: str) -> bool:
    """Return whether a text is a list or an object in JSON, or may be a broken object."""
    return text.lstrip().startswith("{") or isinstance(json_in(text), list)


def _is_filled_object(text: str) -> bool:
    return isinstance(data := json_in(text), dict) and bool(data)


def _is_anothers_chunk(document: Any) -> bool:
    match document:
        case {"choices": [{"delta": {"role": "tool" | "user"}}, *_]}:
            return True
    return False


class ReplyReader:
    """Finds the output, and any context, trajectory and cost, in a service's replies.

    Args:
        paths: The JMESPath of each field that has one.
        variables: The request's variables, whose values a reply may echo.
        target_name: What errors call the target.
        end: The name of the event that a stream must reach.
    """

    def __init__(self, paths: Mapping[str, str], variables: Variables, target_name: str, end: str | None) -> None:
        self.endings = SeenEndings()
        self._end = end
        self._paths = paths
        self._variables = variables
        self._searches = {}
        for name, path in paths.items():
            try:
                self._searches[name] = compile_path(path)
            except InputError:
                message = f"The target {target_name}, in its {name}: {path!r} is not a JMESPath."
                raise HttpTargetError(message, name) from None

    def fields(self, body: ReplyBody, session: Session) -> dict[str, Any]:
        """Return the fields of an output.

        Raises:
            FailedReply: If the reply reports a failure, or is a stream that did not reach its end.
            InputError: If it does not have the fields where it should.
        """
        if body.events is None:
            fields = self._in_text(body)
            documents = [json_in(body.text)] if self._paths else []
            calls = self._left_out(documents, session)
        else:
            rounds = rounds_in(body.events)
            documents = [event.document() for each in rounds for event in each]
            fields = self._in_stream(rounds, documents)
            calls = self._left_out_of_stream(_in_rounds(documents, rounds), session)
        if calls:
            fields[ALSO_DONE] = calls
        source = "trajectory" if "trajectory" in self._paths else "output"
        if source == "output" and source in self._paths and (thread := self._messages_in(fields["output"])):
            fields["trajectory"] = thread
        if source in self._paths and "trajectory" in fields:
            steps = with_failures_noted(fields["trajectory"], documents, session, self._found(source, documents))
            fields["trajectory"] = with_interrupt_noted(steps, documents)
        if source == "trajectory" and body.events is None:
            fields[WHOLE_REPLY] = documents[0]
        if "cost" in self._paths and "cost" in fields and not is_cost(fields["cost"]):
            raise OtherFieldNotFound(f"The path of `cost`, {self._paths['cost']!r}, finds no number of dollars.")
        hidden: dict[str, Any] = self._variables.hidden_in_reply(with_parts_joined(fields))
        return hidden

    def remains(self, body: ReplyBody, session: Session) -> tuple[str, Any, list[Any]]:
        """Return the text, trajectory and further calls in a reply of no other use. They were sent all the same."""
        events = body.events_so_far()
        if events is None:
            fields, calls = self._remains_of_text(body), self._left_out([start_of_json(body.so_far)], session)
        else:
            rounds = [[event.document(may_be_cut=True) for event in each] for each in rounds_in(events)]
            fields = self._remains_of_events([each for each in events if not each.is_end_mark], rounds)
            calls = self._left_out_of_stream(rounds, session)
        said = fields.get("output")
        hide = self._variables.hidden_in_reply
        return hide("" if said is None else as_text(said)), hide(fields.get("trajectory")), hide(calls)

    def _messages_in(self, output: Any) -> list[Any] | None:
        """Under `messages`, even a lone answer is all that the agent did."""
        return conversation_in(output) if finds_messages(self._paths["output"]) else thread_in(output)

    def _left_out(self, documents: Sequence[Any], session: Session) -> list[Any]:
        """Return the calls in a reply that no path finds."""
        found = [each for values in self._whatever_is_found(documents).values() for each in values]
        return calls_left_out(documents, session, [*found, *_gathered(found)], self._paths.get("trajectory", ""))

    def _left_out_of_stream(self, rounds: Sequence[Sequence[Any]], session: Session) -> list[Any]:
        return [call for each in model_replies(rounds) for call in with_calls_joined(self._left_out(each, session))]

    def _steps_in(self, rounds: Sequence[Sequence[Any]]) -> list[Any]:
        """Return what the trajectory's path finds in a stream, with each call whole."""
        pieces = (_gathered(self._pieces("trajectory", each)) for each in model_replies(rounds))
        return [step for each in pieces for step in with_calls_joined(each)]

    def _check_reaches_end(self, rounds: Sequence[Sequence[Any]]) -> None:
        documents = [document for each in rounds for document in (*each, _END_MARK)][:-1]
        if reason := bad_reason(documents, self._end):
            raise FailedReply(f"Its stream ended in an error: the answer stopped early, with the reason {reason!r}.")
        if self._end is None:
            is_reopened = len(rounds) > 1 and any(map(self._has_answer, rounds[-1]))
            if end := repr(END_OF_STREAM) if is_reopened else missing_end(documents):
                raise FailedReply(f"Its stream stops before its end, which is {end}.")
            self.endings.add(documents)
        elif not reaches_end(documents, self._end, self._has_answer):
            raise FailedReply(f"Its stream stops before its end, which is {self._end!r}.")
        elif cause := error_at_end([each for each in documents if not self._has_answer(each)], self._end):
            raise FailedReply(f"Its stream ended in an error: {cause}")

    def _has_answer(self, document: Mapping[str, Any]) -> bool:
        piece = self._piece_in(document)
        return document is not _END_MARK and piece is not False and not is_hollow(piece)

    def _piece_in(self, document: Mapping[str, Any]) -> Any:
        """Return what an event gives to the output. A path that cannot search it is reported when it is read."""
        with suppress(InputError):
            return self._searches["output"](document) if "output" in self._paths else document.get("data")
        return None

    def _plain_kinds(self, events: Sequence[StreamEvent]) -> set[str]:
        """Return the names of the events whose text is the answer, so that a piece such as `[1]` is text too.

        The path takes their text, and either some of it is no JSON, or the path picks a lone event by its name.
        """
        texts: dict[str, list[str]] = {}
        for event in events:
            texts.setdefault(event.name, []).append(event.text)

        def is_plain(pieces: list[str]) -> bool:
            if len(pieces) == 1 and not self._takes_text(""):
                return not Keys(json_in(pieces[0])).has("data")
            return any(text.strip() and not _is_like_data(text) for text in pieces)

        return {name for name, pieces in texts.items() if self._takes_text(name) and is_plain(pieces)}

    def _takes_text(self, name: str) -> bool:
        return "output" in self._paths and bool(self._piece_in({"event": name, "data": "text"}) == "text")

    def _without_end_text(self, events: Sequence[StreamEvent]) -> Sequence[StreamEvent]:
        """Return the events in which to look for the answer. A path may ask for the end's text, by its name."""
        if self._end is None or (self._takes_text(self._end) and not self._takes_text("")):
            return events
        return with_end_emptied(events, self._end)

    def _with_plain_pieces(self, events: Sequence[StreamEvent], documents: Sequence[Any]) -> list[Any]:
        """Return the documents in which to look for the output. Events with no name may mix text with objects."""
        kinds, quoted = self._plain_kinds(events), quoted_kinds(events)
        as_read = []
        for event, document in zip(events, documents, strict=True):
            if event.name in quoted:  # An emptied end is among these.
                as_read.append({"event": event.name, "data": (event.text and json_in(event.text)) or ""})
                continue
            plain = {"event": event.name, "data": event.text}
            may_be_text = event.name in kinds and (event.name != UNNAMED or not _is_filled_object(event.text))
            as_read.append(plain if may_be_text and self._piece_in(document | plain) == event.text else document)
        return as_read

    def _remains_of_events(self, events: Sequence[StreamEvent], rounds: Sequence[Sequence[Any]]) -> dict[str, Any]:
        events = self._without_end_text(events)
        documents = [document for each in rounds for document in each]
        found = self._whatever_is_found(documents, in_stream=True)
        fields: dict[str, Any] = {}
        if "trajectory" in found:
            fields["trajectory"] = self._steps_in(rounds)
        if "output" in self._paths:
            said = self._whatever_is_found(self._with_plain_pieces(events, documents), in_stream=True)
            return fields | {"output": join_pieces(map(as_text, said.get("output", ())))}
        pieces = ((event.text, json_in(event.text)) for event in events)
        texts = (data if isinstance(data, str) else text for text, data in pieces if not isinstance(data, dict))
        return fields | {"output": join_pieces(texts)}

    def _remains_of_text(self, body: ReplyBody) -> dict[str, Any]:
        if body.is_data_stream:
            return {}
        if not (self._paths or body.is_error or body.is_json or body.content_type.endswith("html")):
            return {"output": body.so_far} if body.content_type.startswith("text/") else {}
        if (data := start_of_json(body.so_far)) is NOT_JSON:
            return {}
        fields: dict[str, Any] = {}
        if "output" not in self._paths and isinstance(data, dict):
            with suppress(InputError):
                fields = fields_in(data) or fields_in({"output": "", **data}) or {}
        if thread_in(fields.get("output")) and fields["output"] is fields.get("trajectory"):
            del fields["output"]  # It holds the user's words too.
        return fields | {name: found[0] for name, found in self._whatever_is_found([data]).items()}

    def _whatever_is_found(self, documents: Sequence[Any], *, in_stream: bool = False) -> dict[str, list[Any]]:
        found = {}
        for name in self._paths:
            with suppress(InputError):
                found[name] = self._found(name, documents, in_stream=in_stream)
        return found

    def _in_text(self, body: ReplyBody) -> dict[str, Any]:
        data = json_in(body.text)
        is_labelled_json = body.content_type.endswith("json")
        wants_whole_text = self._paths == {"output": "@"} and data is NOT_JSON and not is_labelled_json
        if wants_whole_text or not (self._paths or body.is_json):
            if body.content_type == "text/html" and body.text.lstrip().lower().startswith(("<!doctype", "<html")):
                raise InputError("The reply is a web page, such as one for signing in, and not an answer.")
            return {"output": body.text}
        if data is NOT_JSON:
            raise InputError(f"The reply is not JSON: {self._excerpt(body.text, 200)!r}")
        check_reports_no_error(data, self._searches.get("output"))
        if isinstance(data, dict) and not is_labelled_json and (self._end or in_reply(data)):
            # It may be JSON lines that stop after the first.
            self._check_reaches_end([[StreamEvent(UNNAMED, body.text).document()]])
        fields = {} if "output" in self._paths else self._without_path(data)
        for name in sorted(self._paths, key=lambda name: name != "output"):
            fields[name] = self._found(name, [data])[0]
        return fields

    def _without_path(self, data: Any) -> dict[str, Any]:
        """Read JSON as if a function had returned it, but never take an envelope around the answer for the answer."""
        if fields := fields_in(with_parts_joined(data)):
            return fields
        if isinstance(data, dict | list) and in_reply(data) is None:
            raise self._needs_path([data])
        return {"output": data}

    def _in_stream(self, rounds: Sequence[Sequence[StreamEvent]], documents: Sequence[Any]) -> dict[str, Any]:
        """Join the pieces of the output, gather the context and the trajectory, and take the last cost.

        The text of each round is a message. The last is the answer, and the others were said on the way to it.
        """
        events = self._without_end_text([event for each in rounds for event in each])
        as_read = self._with_plain_pieces(events, documents)
        plain = self._plain_kinds(events) - {UNNAMED}
        check_objects_are_whole([event for event in events if event.name not in plain])
        self._check_reaches_end(_in_rounds(as_read, rounds))
        texts = self._said_in_each(_in_rounds(events, rounds), as_read)
        *before, last = [place for place, text in enumerate(texts) if not is_invisible(as_text(text))] or [0]
        earlier = {place: as_text(texts[place]) for place in before}
        fields: dict[str, Any] = {"output": texts[last]}
        if is_hollow(texts) and has_no_text(as_read, self._end):  # It is blank, whatever else it lacks.
            found = self._whatever_is_found(documents, in_stream=True)
        else:
            found = {name: self._found(name, documents, in_stream=True) for name in self._paths if name != "output"}
        if "cost" in found:
            fields["cost"] = found["cost"][-1]
        if "context" in found:
            fields["context"] = with_calls_joined(_gathered(found["context"]))
        if "trajectory" in found:
            steps = []
            for place, each in enumerate(_in_rounds(documents, rounds)):
                steps += [{"role": "assistant", "content": earlier[place]}] if place in earlier else []
                steps += self._steps_in([each])
            fields["trajectory"] = with_events_read(steps)
        elif earlier:
            fields[ALSO_SAID] = list(earlier.values())
        return fields

    def _said_in_each(self, rounds: Sequence[Sequence[StreamEvent]], as_read: Sequence[Any]) -> list[Any]:
        """Return each round's text. Events need no path if none has a name or is an object."""
        if "output" in self._paths:
            self._found("output", as_read, in_stream=True)  # A round may have none, but the stream must.
            return [self._joined(self._pieces("output", each)) for each in _in_rounds(as_read, rounds)]
        events = [event for each in rounds for event in each if event.text]
        if any(starts_as_object(event.text) and json_in(event.text) is not NOT_JSON for event in events):
            raise self._needs_path([event.document() for event in events])
        names = list(dict.fromkeys(event.name for event in events))
        if set(names) - {UNNAMED}:  # Only the user knows which name is the answer's, and which a ping's or a thought's.
            option = reply_option("output", "event == 'NAME' && data")
            raise (InputError if UNNAMED in names else NoTextFound)(
                f"Say where the answer is in the reply, with {option}. "
                f"It has text in events named {listed((repr(self._excerpt(name, 30)) for name in names), 6, 120)}."
            )
        read = json_in if UNNAMED in quoted_kinds(events) else str
        return [join_pieces(read(event.text) or "" for event in each if event.text) for each in rounds]

    def _pieces(self, name: str, documents: Sequence[Any]) -> list[Any]:
        """Return what a path finds in events. A test such as `event == 'token' && data` gives false for the others."""
        if name == "output":
            documents = [each for each in documents if not _is_anothers_chunk(each)]
        return [value for value in map(self._searches[name], documents) if value is not None and value is not False]

    def _joined(self, pieces: Sequence[Any]) -> Any:
        if all(isinstance(piece, str) for piece in pieces):
            return join_pieces(pieces)
        if len(pieces) == 1:
            return pieces[0]
        raise InputError(f"The path of `output`, {self._paths['output']!r}, finds pieces that are not text.")

    def _found(self, name: str, documents: Sequence[Any], *, in_stream: bool = False) -> list[Any]:
        """Return what a field's path finds in each document, or raise `InputError` if it finds nothing in any."""
        if in_stream:
            found = self._pieces(name, documents)
        else:
            found = [value for value in map(self._searches[name], documents) if value is not None]
        if not found and name == "output" and is_standard_path(self._piece_in, documents):
            return [""]
        is_streamed_answer = in_stream and name == "output"
        if not found and is_streamed_answer and has_no_text(documents, self._end):
            return [""]
        not_found = InputError if name == "output" else OtherFieldNotFound
        if not found:
            advice = "If there may be none, end the path with || `[]`. " if name in ("context", "trajectory") else ""
            raise (NoTextFound if is_streamed_answer else not_found)(
                f"The path of `{name}`, {self._paths[name]!r}, finds nothing. {advice}{self._contents(documents)}"
            )
        if is_hollow(found) and (key := absent_key(self._paths[name], documents)):
            raise not_found(
                f"The path of `{name}`, {self._paths[name]!r}, finds nothing, as there is no {key!r} where it looks. "
                f"If that may be absent, end the path with || `[]`. {self._contents(documents)}"
            )
        return found

    def _needs_path(self, documents: Sequence[Any]) -> InputError:
        option = reply_option("output", "PATH")
        return InputError(f"Say where the answer is in the reply, with {option}. {self._contents(documents)}")

    def _contents(self, documents: Sequence[Any]) -> str:
        """Return a sentence on where some documents hold text, with the longest first."""
        texts: dict[str, str] = {}
        for document in documents:
            for path, text in texts_by_path(document, ""):
                texts.setdefault(path or "@", text)
        if not texts:
            return f"The reply is {self._excerpt(as_text(documents[0]), 200)}" if documents else "The reply is empty."
        paths = sorted(texts, key=lambda path: -len(texts[path]))
        if len(documents) > 1:  # An event may hold a piece of a secret, which cannot be known for one.
            return f"It has text at {listed(paths, 6, 120)}."
        return f"It has text at {listed((f'{path} ({self._excerpt(texts[path], 30)!r})' for path in paths), 6, 120)}."

    def _excerpt(self, text: str, limit: int) -> str:
        return shorten(self._variables.hidden_in_error(text), limit)
