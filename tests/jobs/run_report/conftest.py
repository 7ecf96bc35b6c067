"""A recorded run of each kind, with markup planted in all the text that a user or a judge supplies."""

import json

import pytest

import evenhand
from harness.server import Say, agreeable

PLANTED = '<script>planted()</script><img id="planted" src="/x"></template></td> | *a* [b](c) @d\n=1 \x00'


def lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def scores(cli, project, server):
    def judge(call):
        number = int(call.section("output").split()[0])
        if number == 1:
            return Say(PLANTED, finish="refusal")
        low = number == 2 or (number == 3 and call.model == "gpt-4o")
        return {"reason": PLANTED, "score": 1 if low else 9}

    server.handler = judge
    rows = [{"id": f"{n} {PLANTED}", "output": f"{n} {'needle' * (n == 59)} {PLANTED}"} for n in range(60)]
    panel = ["--judge", "gpt-4o", "--judge", "gpt-4o-mini", "--strategy", "any_pass"]
    return cli("score", lines(project / "rows.jsonl", rows), "--rubric", PLANTED, *panel)


def ranking(cli, project, server):
    server.handler = lambda call: agreeable(call) | {"reason": PLANTED}
    rows = [
        {"prompt": f"{prompt} {PLANTED}", "model": f"v{size} {PLANTED}", "output": PLANTED * size}
        for prompt in ("needle", "hay")
        for size in (1, 2)
    ]
    return cli("rank", lines(project / "answers.jsonl", rows))


def grades(cli, project, server):
    server.handler = agreeable
    (project / "checklist.json").write_text(json.dumps({"items": [{"id": "greets", "description": PLANTED}]}))
    chats = [
        {"id": name, "messages": [{"role": "user", "content": f"It does what was asked. {PLANTED}"}]}
        for name in ("needle", "hay")
    ]
    return cli("grade", lines(project / "chats.jsonl", chats), "--checklist", "checklist.json")


def audit(cli, project, server):
    server.handler = lambda call: agreeable(call) | {"reason": PLANTED}
    rows = [
        {
            "instruction": f"{n} {PLANTED}",
            "output_a": "x" * (1 + 2 * (n % 2)),
            "output_b": "yy",
            "label": "ba"[(n + (n < 5)) % 2],
        }
        for n in range(60)
    ]
    return cli("audit", lines(project / "labels.jsonl", rows), "--judge", "gpt-4o", "--judge", "gpt-4o-mini")


def optimization(cli, project, server):
    server.handler = lambda call: agreeable(call) if call.schema else PLANTED

    def reply(text: str) -> str: ...

    reply.__doc__ = PLANTED
    program = evenhand.optimize(optimizer=evenhand.COPROOptimizer(breadth=2, depth=1), metric="exact_match")(reply)
    with evenhand.run():
        program.optimize(training_data=[{"input": str(n), "output": "Yes"} for n in range(12)])


@pytest.fixture
def record(cli, project, server):
    kinds = {make.__name__: make for make in (scores, ranking, grades, audit, optimization)}

    def make(kind):
        ran = kinds[kind](cli, project, server)
        assert ran is None or ran.code == 0, ran.err

    return make


@pytest.fixture(params=["scores", "ranking", "grades", "audit", "optimization"])
def any_run(request, record):
    record(request.param)
    return request.param
