"""The images of a graded conversation. Its turns are stored as text, in which each image is a mark."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from evenhand.core.errors import InputError
from evenhand.core.images import Image
from evenhand.data.case import Case
from evenhand.data.chats.messages import read_message, read_messages, with_images_first
from evenhand.data.images.marking import how_to_omit
from evenhand.judging.judges.base import Judge


class GradedMessages(NamedTuple):
    """The role and the text of some messages, and the images that are marked in those texts."""

    messages: list[tuple[str, str]]
    images: list[Image]

    @classmethod
    def of(cls, case: Case, roles: Collection[str]) -> "GradedMessages":
        """Read a case's whole conversation. Images that came beside it go into the user's first message."""
        messages = with_images_first(read_messages(case.trajectory, roles), case.beside_input)
        return cls(messages, case.images_in("trajectory"))

    @classmethod
    def of_one(cls, message: Any, roles: Collection[str]) -> "GradedMessages":
        """Read one message that a program gives."""
        case = Case(trajectory=message).with_images_marked()
        return cls([read_message(case.trajectory, roles)], case.images_in("trajectory"))


def check_seen(judge: Judge, images: Iterable[Image]) -> None:
    """Raise `InputError` if a judge could not be sent one of these images. A request has only some turns' images."""
    try:
        for image in images:
            for part in judge.parts():
                part.check_sees([image])
    except InputError as error:
        raise InputError(f"{error} {how_to_omit()}") from None
