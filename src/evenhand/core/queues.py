"""A note beside each item of the standard library's queues, whatever their order. The items are left as they are."""

from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import wraps
from typing import Any


@dataclass(slots=True)
class _NotedItem:
    """The notes of one object, which may be on a queue several times. It is held so that no other can get its id."""

    item: object
    notes: deque[Any] = field(default_factory=deque)


def note_items(write_note: Callable[[Any], Any], read_note: Callable[[Any, Any], None]) -> None:
    """Wrap the queues of `queue` and `asyncio`, apart from `SimpleQueue`, which is compiled.

    Args:
        write_note: Gets the queue, in the thread or task that puts an item, and returns the item's note.
        read_note: Gets the queue and the note, in the one that takes the item. The note is None for an item that is
            older than the wrappers, and for the item None, which is only ever a signal or an empty place.
    """
    import asyncio
    import queue

    for module, items_attribute in ((queue, "queue"), (asyncio, "_queue")):
        for queue_class in (module.Queue, module.LifoQueue, module.PriorityQueue):
            if not queue_class.__module__.startswith(module.__name__):  # gevent replaces them with compiled classes.
                continue
            _wrap_put(queue_class, items_attribute, write_note)
            _wrap_get(queue_class, read_note)


def _wrap_put(queue_class: Any, items_attribute: str, write_note: Callable[[Any], Any]) -> None:
    original = queue_class._put

    @wraps(original)
    def put(self: Any, item: Any) -> None:
        noted = vars(self).setdefault("_evenhand_notes", {})
        _forget_removed(noted, getattr(self, items_attribute))
        original(self, item)
        if item is not None:
            noted.setdefault(id(item), _NotedItem(item)).notes.append(write_note(self))

    queue_class._put = put


def _wrap_get(queue_class: Any, read_note: Callable[[Any, Any], None]) -> None:
    original = queue_class._get

    @wraps(original)
    def get(self: Any) -> Any:
        item, note = original(self), None
        noted = vars(self).get("_evenhand_notes", {})
        if entry := noted.get(id(item)):
            note = entry.notes.popleft()
            if not entry.notes:
                del noted[id(item)]
        read_note(self, note)
        return item

    queue_class._get = get


def _forget_removed(noted: dict[int, _NotedItem], items: Collection[object]) -> None:
    """Forget the items that left in another way, as when a program clears the queue, once they are most of them."""
    if len(noted) > 2 * len(items):
        for key in noted.keys() - map(id, items):
            del noted[key]
