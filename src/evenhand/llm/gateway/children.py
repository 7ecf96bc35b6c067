"""How a `multiprocessing` child finds the run of its parent, when that run is the whole process's.

A process that is started during the run inherits the run's ticket, and keeps it. A pool's worker may be older than
the run, or outlive it, so it reads the parent's notice instead: a private temporary file with the ticket of the moment.
The parent writes one only while it has children.
"""

import hmac
import multiprocessing
import os
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from evenhand.core import host
from evenhand.core.carrying import NO_TICKET, Handover, current_handover, hand_over
from evenhand.core.settings import suite_settings
from evenhand.llm.gateway.outer import inherited
from evenhand.llm.gateway.pools import serves_a_pool, unstarted_processes
from evenhand.llm.gateway.runs import RunTicket
from evenhand.store.records import RunInfo

_offered_tickets: dict[str, bytes] = {}  # By the id of the pytest run.
_posting: set[int] = set()  # The ids of the processes that have written a notice.


@dataclass(frozen=True, slots=True)
class Notice:
    """What an ancestor of this process says that its run is now."""

    pid: int
    ticket: bytes


def tell_new_children(handover: Handover | None) -> None:
    """Hand a run, or none, to the processes that start from now on."""
    hand_over(handover)
    for process in unstarted_processes():
        hand_over(handover, process)


def tell_pool_workers(ticket: bytes) -> None:
    """Put the workers of pools that are already running in the run that has this ticket. It may raise `OSError`."""
    if multiprocessing.active_children():
        _remove_notice_at_exit()
        _write_notice(ticket)
    elif os.getpid() in _posting:
        _remove_notice()


def is_child() -> bool:
    """Return whether `multiprocessing` started this process."""
    return multiprocessing.parent_process() is not None


def ticket_in_force() -> bytes:
    """Return the ticket of the run that is this whole process's now, whether it or its parent opened it."""
    handover = current_handover()
    if handover is not None and handover["pid"] == os.getpid():
        return handover["ticket"]
    return ticket_from_parent()


def ticket_from_parent() -> bytes:
    """Return the ticket of the run that this process is in as a child, or `NO_TICKET`."""
    parent = multiprocessing.parent_process()
    if parent is None:
        return NO_TICKET
    handover = current_handover()
    handed = handover["ticket"] if handover else NO_TICKET
    notice = _nearest_notice(up_to=handover["pid"] if handover else None)
    if notice is None:
        return handed
    if notice.pid != parent.pid:  # The process in between may be a pool's worker, which handed on an earlier run.
        return notice.ticket or handed
    return notice.ticket if serves_a_pool(multiprocessing.current_process()) else handed


def ticket_on_offer() -> bytes:
    """Return a ticket for the pytest run that this process is a child of, or `NO_TICKET`."""
    offer: host.SuiteOffer | None = host.inherited_state().get(host.OFFER_KEY)
    if offer is None or not is_child():
        return NO_TICKET
    if offer["run_id"] not in _offered_tickets:
        environment = {**offer["environment"], **os.environ}
        settings = suite_settings(Path(offer["root"]), Path(offer["started_in"]), environment, offer["workers"])
        info = RunInfo(
            id=offer["run_id"],
            kind="tests",
            title=offer["title"],
            started=time.time(),
            budget=settings.budget,
            min_coverage=settings.min_coverage,
        )
        ticket = RunTicket(settings=settings, info=info, outer=inherited().runs, dry_run=False)
        _offered_tickets[offer["run_id"]] = ticket.to_bytes()
        with suppress(OSError):
            Path(offer["joined_marker"]).touch()
    return _offered_tickets[offer["run_id"]]


def _notice_path(pid: int) -> Path:
    """Only the processes of one `multiprocessing` family share the key, so no other program can mistake the file."""
    digest = hmac.new(multiprocessing.current_process().authkey, f"evenhand {pid}".encode(), "sha256").hexdigest()
    return Path(tempfile.gettempdir(), f"evenhand-{digest[:32]}")


def _write_notice(ticket: bytes) -> None:
    path = _notice_path(os.getpid())
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=path.name)  # Only its owner can read it.
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(ticket)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _remove_notice() -> None:
    with suppress(OSError):
        _notice_path(os.getpid()).unlink()


def _remove_notice_at_exit() -> None:
    from multiprocessing.util import Finalize

    if os.getpid() not in _posting:
        _posting.add(os.getpid())
        # Unlike `atexit`, this runs after the children have been waited for, and in a child process too.
        Finalize(None, _remove_notice, exitpriority=-1)


def _nearest_notice(up_to: int | None) -> Notice | None:
    for pid in _ancestors(os.getpid()):
        with suppress(OSError), _notice_path(pid).open("rb") as file:
            # A ticket is unpickled, and any user can write to the temporary folder.
            if not hasattr(os, "getuid") or os.fstat(file.fileno()).st_uid == os.getuid():
                return Notice(pid, file.read())
        if pid == up_to:
            break
    return None


@cache
def _ancestors(pid: int) -> list[int]:
    """Return the ids of the processes above this one, nearest first."""
    parent = multiprocessing.parent_process()
    assert parent is not None and parent.pid is not None
    try:
        return [parent.pid, *(each.pid for each in psutil.Process(parent.pid).parents())]
    except psutil.Error:
        return [parent.pid]
