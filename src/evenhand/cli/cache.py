"""Defines `evenhand cache`, which counts or clears the cached replies."""

import time
from contextlib import closing
from typing import Annotated

import typer

from evenhand.cli.app import subcommands
from evenhand.cli.options import Json, Profile, print_json
from evenhand.core.text import dollars

cache = subcommands("The cached replies.\n\n\b\nExample:\n  evenhand cache stats")


@cache.command()
def clear(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Such as 12h, 7d or 2w.", show_default=False)] = "0",
    profile: Profile = None,
    json: Json = False,
) -> None:
    """Delete cached replies. Runs, facts and grades stay.

    \b
    Example:
      evenhand cache clear --older-than 7d
    """
    from evenhand.core.settings import load_settings, parse_duration
    from evenhand.report.terminal import say
    from evenhand.store.cache import FILE_NAME, Cache

    age = parse_duration(older_than)
    folder = load_settings(profile).cache_dir
    count = 0
    if (folder / FILE_NAME).exists():
        with closing(Cache(folder)) as replies:
            count = replies.clear(age)
    if json:
        print_json({"removed": count})
    else:
        say(f"Removed {count:,} cached {'reply' if count == 1 else 'replies'}.")


@cache.command()
def stats(profile: Profile = None, json: Json = False) -> None:
    """Count the cached replies, and what they cost.

    \b
    Example:
      evenhand cache stats --json
    """
    from evenhand.core.settings import load_settings
    from evenhand.report.sections import Table
    from evenhand.report.terminal import say, show_table
    from evenhand.store.cache import FILE_NAME, Cache

    path = load_settings(profile).cache_dir / FILE_NAME
    models, size = [], 0
    if path.exists():
        with closing(Cache(path.parent)) as replies:
            models = replies.by_model()
        size = path.stat().st_size
    count = sum(model["replies"] for model in models)
    if json:
        print_json({"path": str(path), "replies": count, "bytes": size, "models": models})
        return
    rows = [
        [
            model["model"],
            f"{model['replies']:,}",
            dollars(model["cost"]),
            time.strftime("%Y-%m-%d", time.localtime(model["oldest"])),
        ]
        for model in models
    ]
    if rows:
        show_table(Table("", ["Model", "Replies", "Cost", "Oldest"], rows))
    say(f"{count:,} cached, {size / 1e6:.1f} MB, in {path}")
