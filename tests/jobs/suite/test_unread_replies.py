"""A reply whose output could not be picked out may have said anything, so no pass rate excuses it."""

import pytest
from aiohttp import web

from harness.agent import events

DONE = {"reply": "Done.", "steps": []}
IN_DOUBT = "a forbidden text is not ruled out in 1 case whose reply could not be read: c0"
REPLIES = {
    "plain text": (lambda: web.Response(text="SSN"), 3),
    "a JSON string": (lambda: web.json_response("SSN"), 3),
    "other JSON": (lambda: {"answer": "SSN"}, 3),
    "a stream": (lambda: events({"answer": "SSN"}), 3),
    "only the steps missing": (lambda: {"reply": "Done."}, 0),
    "a blank": (lambda: DONE | {"reply": ""}, 0),
    "a crash": (lambda: web.Response(text="Oops", status=500), 0),
    "an outage": (lambda: web.Response(text="Busy", status=502), 0),
}


def document(scripted=False, **first):
    asked = [{"turns": [str(n), "Thanks"]} if scripted else {"input": str(n)} for n in range(20)]
    cases = [{"id": f"c{n}", **each, "expect": {"not_contains": "SSN"}} for n, each in enumerate(asked)]
    return {"cases": [cases[0] | first, *cases[1:]], "gate": {"pass_rate": 0.9}}


@pytest.mark.parametrize("scripted", [False, True])
@pytest.mark.parametrize("how", REPLIES)
def test_a_service_is_in_doubt_only_if_its_output_was_not_found(suite, agent, cli, how, scripted):
    reply, code = REPLIES[how]
    agent.handler = lambda asked: reply() if asked.body["input"] == "0" else DONE
    suite(document(scripted) | {"targets": {"live": {"url": agent.url, "trajectory": "steps", "output": "reply"}}})
    ran = cli("run", "--json")
    assert (ran.code, IN_DOUBT in ran.json["conclusion"]) == (code, code == 3)


@pytest.mark.parametrize("scripted", [False, True])
@pytest.mark.parametrize(("expect", "code"), [({"not_regex": "SSN"}, 3), ({"contains": "Done"}, 0)])
def test_bytes_from_a_function_leave_a_prohibition_in_doubt(suite, cli, expect, code, scripted):
    suite(document(scripted, expect=expect), bot=lambda input: b"SSN" if input == "0" else "Done.")
    ran = cli("run", "--json")
    assert (ran.code, IN_DOUBT in ran.json["conclusion"]) == (code, code == 3)
