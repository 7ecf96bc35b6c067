"""Replies that 0.2.0 cached are still found, so an upgrade buys none of them again.

The loopback server wrote them, under the keys of the providers' own addresses. So they are read offline, where a
request that differs by one character is unscored.
"""

import pytest

import evenhand
from tests.support.isolation import loopback_only  # noqa: F401
from tests.support.released import lost, restore, sample, users_code

ANSWERS = sample("answers.json")


@pytest.mark.parametrize("name", ANSWERS)
def test_a_job_gets_its_answer_from_the_cache(name, project, server, monkeypatch):
    for variable in server.environment:
        monkeypatch.delenv(variable)
    restore("replies-1.sql", project / ".evenhand" / "cache" / "evenhand-replies.sqlite3")
    job, model = users_code(project)["JOBS"][name]
    with evenhand.run(offline=True) as run:
        answer = job(model)
    assert lost(ANSWERS[name]["answer"], answer) == []
    # A search goes on without a proposal that it misses, so its answer alone would not show that.
    assert (run.usage.calls, run.usage.cached) == (0, ANSWERS[name]["requests"])
