"""Checking, before any call, that judges can see the images of the cases that a job holds."""

from collections.abc import Iterable

from evenhand.core.errors import InputError
from evenhand.data.case import Case, Pair
from evenhand.judging.judges.base import Judge


def check_images_seen(judges: Iterable[Judge | None], items: Iterable[Case | Pair], source: str) -> None:
    """Raise an `InputError` that names the source and the case if a judge could not be sent an item's images."""
    asked = [judge for judge in judges if judge is not None]
    for item in items:
        case = item.a if isinstance(item, Pair) else item
        try:
            for judge in asked:
                judge.check_images(item)
        except InputError as error:
            raise InputError(f"{source}, case {case.id}: {error}") from None
