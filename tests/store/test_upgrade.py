"""A project as an earlier release left it: its records, its baseline, its suite and its manual.

The files in released/suite-1 were written by 0.1.0, against the loopback server.
"""

import io
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

import evenhand
from evenhand.store.records import FILE_NAME
from harness.public_data import ROOT
from harness.server import agreeable
from tests import test_docs

RELEASES = {"0.1.0": "2724214", "0.2.0": "4bbe039"}
SAVED = Path(__file__).with_name("released") / "suite-1"
# The users' pages that have examples. The architecture page shows the package's insides, which may change.
PAGES = {
    "0.1.0": "../README audit conversations optimize rank reports score settings tests",
    "0.2.0": "../README agents align audit checklists compare conversations files hosts optimize probe rag rank "
    "reports scale score settings tests training",
}


@pytest.fixture(params=["read as they are", "migrated in place"])
def runs(request, project, cli):
    """The stored runs' evaluations, oldest first."""
    (project / ".evenhand").mkdir()
    with closing(sqlite3.connect(project / ".evenhand" / FILE_NAME)) as connection:
        connection.executescript((SAVED / "records-3.sql").read_text())
    ids = [run["id"] for run in reversed(cli("runs", "--json").json["runs"])]
    if request.param == "migrated in place":
        assert cli("runs", "delete", "--older-than", "99999d").code == 0
    for id in ids:
        assert [cli("report", id, "--format", format).code for format in ("html", "markdown", "json", "junit")] == [
            0
        ] * 4
    return [evenhand.load_run(id).evaluations for id in ids]


def test_every_kind_of_entry_opens_whole(runs):
    (loose, pairs, *files), (panel, race, votes), (corrected, audit), [unfinished], [grades], [suite] = runs
    assert [(each.case.output, each.result.error) for each in loose.cases] == [("Paris is big.", "No reply.")]
    assert [(each.pair.output_b, each.comparison.winner) for each in pairs.cases] == [("We open at nine.", "b")]
    assert [each.asked for each in files] == [4, 4]
    assert [len(each.comparison.votes) for each in panel.cases] == [2] * 3 and panel.corrected["v1"]["labels"] == 2
    assert (race.adaptive["round_robin_comparisons"], votes.conclusion) == (6, "x is best, beyond chance.")
    assert (corrected.asked, corrected.corrected.overall.mean, list(corrected.corrected.models)) == (
        4,
        0.5,
        ["v0", "v1"],
    )
    assert audit.judges["gpt-4o"].accuracy.estimate == 0.5 and len(audit.disagreements) == 2
    assert [each.comparison.share for each in unfinished.cases] == [0]
    assert [(grade.id, grade.total) for grade in grades] == [("call-1", 100), ("call-2", 100)]
    assert (suite.tally, suite.suite.counts) == ("19 checks: 17 passed, 2 measured", {"passed": 3})
    results = {each.result.metric: each.result for each in suite.cases}
    assert (len(results["faithfulness"].votes), results["answer_relevance"].samples) == (2, (0.8, 0.8))
    assert results["hallucination"].claims[0].supported and results["pairwise"].score == 1


def test_an_old_baseline_pairs_with_its_unchanged_suite(cli, project):
    (project / "pyproject.toml").write_text('[tool.evenhand]\njudge_model = "gpt-4o"\n')
    shutil.copy(SAVED / "app_tests.py", project / "test_app.py")
    shutil.copy(SAVED / "evenhand-baseline.json", project)
    ran = cli("ci", "--fail-on-regression", "--json")
    changes = ran.json["changes"]
    assert (ran.code, changes["new"], changes["vanished"]) == (3, [], [])
    reworded = {each.split(": ")[1].split(" (")[0] for each in changes["not_comparable"]}
    assert reworded == {"hallucination", "faithfulness"}
    assert sum(each["pairs"] for each in changes["metrics"]) == 19 - 2 * len(reworded)
    cli("baseline", "save")
    assert cli("ci", "--fail-on-regression").code == 0


def unpack_manual(release, folder):
    archive = subprocess.run(
        ["git", "-C", ROOT, "archive", RELEASES[release], "README.md", "docs", "examples"], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"{release} is not in this checkout's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")


@pytest.mark.parametrize("runs", ["migrated in place"], indirect=True)
def test_old_conversations_regrade_the_same_with_no_call(runs, project, cli, server):
    unpack_manual("0.1.0", project)
    regraded = cli("grade", "examples/calls.jsonl", "--checklist", "examples/checklist.yaml", "--json").json["results"]
    assert [(each["total"], each["revision"]) for each in regraded] == [(100, 1), (100, 1)] and not server.calls


def finds_no_claim_in_a_refusal(call):
    """The judge decides what a refusal is, and the default handler finds a claim in any text."""
    if call.section("output") == "I'm sorry, I can't help with that.":
        return {"claims": [], "reason": "It declines.", "makes_a_claim": False}
    return agreeable(call)


@pytest.mark.parametrize(("release", "page"), [(release, page) for release in PAGES for page in PAGES[release].split()])
def test_a_released_manuals_examples_still_run(release, page, project, cli, server):
    server.handler = finds_no_claim_in_a_refusal
    unpack_manual(release, project)
    test_docs.test_a_pages_examples_run(project / "docs" / f"{page}.md", cli)
