"""Naming the option that says where a field is, which many messages about files suggest."""

import shlex

from evenhand.core.advice import as_typed


def map_option(field: str, place: str) -> str:
    """Return `--map FIELD=PLACE`, or the `fields` argument that does the same, as suits the reader."""
    return as_typed(f"--map {shlex.quote(f'{field}={place}')}", f"fields={ {field: place} }")
