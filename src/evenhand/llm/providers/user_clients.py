"""Reading what a user's own SDK client was built with, for which the SDKs have no public names.

Only a judge that was given a `client` comes here, so a release that renames one of these breaks no other call.
"""

from operator import attrgetter
from typing import Any

from evenhand.core.errors import SettingsError


def private_part(client: object, path: str) -> Any:
    """Return an attribute of a client by its dotted path, or raise `SettingsError` if this release has none."""
    try:
        return attrgetter(path)(client)
    except AttributeError:
        raise SettingsError(
            f"evenhand cannot use a {type(client).__name__} from this release of its SDK. "
            "Upgrade evenhand, or give base_url, api_key and headers in place of client."
        ) from None
