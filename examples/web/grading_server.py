"""A web server that grades live interviews. Any number can run side by side, with no disk in common.

Each request restores the conversation from the app's own database, and saves it there again. SQLite stands in for
that database here. Start one, with a key or with --judge local:

    python examples/web/grading_server.py --port 8000
    curl localhost:8000/ada/turns -d '{"turn": 1, "role": "assistant", "text": "Can you be on call?"}'
    curl localhost:8000/ada/turns -d '{"turn": 2, "role": "user", "text": "Yes, I can be on call."}'
    curl localhost:8000/ada/grade -d '{"turns": 2}'

It has no sign-in, so it listens on loopback only.
"""

import argparse
import asyncio
import json
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

from aiohttp import web

import evenhand

CHECKLIST = evenhand.Checklist.load(Path(__file__).parents[1] / "interview.yaml")


class Database:
    """The app's own store. Each state has a version, so a server never saves over what another saved meanwhile."""

    def __init__(self, path):
        self.path = path
        self._execute("CREATE TABLE IF NOT EXISTS chats (id TEXT PRIMARY KEY, version INTEGER, state TEXT)")

    async def load(self, id):
        row = await asyncio.to_thread(self._execute, "SELECT version, state FROM chats WHERE id = ?", id)
        return row or (0, None)

    async def save(self, id, version, state):
        """Save a state over this version, and return False if another server got there first."""
        sql = (
            "INSERT INTO chats VALUES (?1, 1, ?3)"
            " ON CONFLICT DO UPDATE SET version = version + 1, state = ?3 WHERE version = ?2 RETURNING 1"
        )
        return bool(await asyncio.to_thread(self._execute, sql, id, version, json.dumps(state)))

    def _execute(self, sql, *values):
        with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as connection:
            return next(iter(connection.execute(sql, values).fetchall()), None)


async def add_turn(chat, body):
    try:
        return {"covered": await chat.aadd(body["role"], body["text"], turn=body["turn"])}
    except evenhand.JudgeError as error:  # The message is kept, and grading asks again.
        return {"covered": [], "error": str(error)}


async def grade(chat, body):
    found = await chat.agrade(turns=body["turns"])
    return found.to_dict() | {"items": found.to_rows()}


def route(path, action, database, judge):
    """Return a route that restores the conversation, does `action` to it and saves it."""

    async def handle(request):
        id = request.match_info["id"]
        try:
            body = await request.json()
            while True:  # Going round again loses nothing and asks nothing twice: restoring only adds.
                version, state = await database.load(id)
                if state:
                    chat = await evenhand.Conversation.arestore(state, judge)
                else:
                    chat = evenhand.Conversation(CHECKLIST, id, judge)
                reply = await action(chat, body)
                if await database.save(id, version, await chat.aexport()):
                    return web.json_response(reply)
        except evenhand.InputError as error:
            return web.json_response({"error": str(error)}, status=400)
        except (json.JSONDecodeError, KeyError, TypeError):
            return web.json_response({"error": "Send a JSON object with turn, role and text, or turns."}, status=400)

    return web.post(path, handle)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=8000, help="0 takes any that is free")
    parser.add_argument("--judge", default="gpt-5.4-mini")
    parser.add_argument("--database", default="chats.sqlite3", help="the one thing that servers share")
    parser.add_argument("--folder", type=Path, default=Path(".evenhand"), help="this server's own, which may be lost")
    options = parser.parse_args()
    app, database = web.Application(), Database(options.database)
    app.add_routes(
        [route("/{id}/turns", add_turn, database, options.judge), route("/{id}/grade", grade, database, options.judge)]
    )
    listener = socket.create_server(("127.0.0.1", options.port))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    with evenhand.run(records_dir=options.folder, cache_dir=options.folder / "cache"):
        web.run_app(app, sock=listener, print=None)


if __name__ == "__main__":
    main()
