import csv
import json
import threading
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from evenhand.jobs.labels.sampling import output_pool
from evenhand.jobs.trust.label import forms
from evenhand.jobs.trust.label.agreed_file import AgreedFile
from evenhand.jobs.trust.label.disputes import TeamLabels
from evenhand.jobs.trust.label.label_file import LabelFile, locked
from evenhand.jobs.trust.label.server import LabelServer
from evenhand.testing import ScriptedJudge


class Sheet:
    """The labels file, as a spreadsheet opens and saves it."""

    def read(self, name="labels.csv"):
        with Path(name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def write(self, rows, separator=",", encoding="utf-8"):
        with Path("labels.csv").open("w", encoding=encoding, newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter=separator)
            writer.writeheader()
            writer.writerows(rows)

    def column(self, name="label"):
        return [row[name] for row in self.read()]


@pytest.fixture
def sheet():
    return Sheet()


@pytest.fixture
def judge_who_wants():
    """Makes a judge that prefers the side whose steps or output have a word."""

    class StepsJudge(ScriptedJudge):
        async def sample_round(self, pair, sample):
            sides = zip((pair.a, pair.b), pair.steps, strict=True)
            a, b = (replace(side, output=f"{steps} {side.shown('output')}") for side, steps in sides)
            return await super().sample_round(replace(pair, a=a, b=b), sample)

    return lambda word: StepsJudge(winners=lambda question, a, b: "A" if word in a else "B")


class Tab:
    """What the page does, with no browser."""

    def __init__(self, url, name="one"):
        self.url, self.name = url, name
        self.move("show")

    def request(self, body=None, url=None, **headers):
        request = urllib.request.Request(url or self.url, body, headers)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read().decode()

    def move(self, action, label=None, note="", **headers):
        """The refusal's text, if it is refused."""
        move = {"tab": self.name, "action": action, "label": label, "note": note}
        if action != "show":
            move |= {"key": self.state["case"]["key"], "seen": self.state["case"]["answer"]}
        status, text = self.request(json.dumps(move).encode(), **headers)
        if status != 200:
            return text
        self.state = json.loads(text)
        return None

    def label(self, *labels, note=""):
        for label in labels:
            assert self.move("label", label, note) is None

    def reopen(self, number):
        """Opens an earlier answer from the list, by its case's number."""
        answers = json.loads(self.request(json.dumps({"tab": self.name, "action": "list"}).encode())[1])["answers"]
        [key] = [each["key"] for each in answers if each["number"] == number]
        self.state = json.loads(self.request(json.dumps({"tab": self.name, "action": "open", "key": key}).encode())[1])

    def another(self):
        return Tab(self.url, self.name + "'")


@pytest.fixture
def labelling():
    """A server in this process, and a tab on it. The source is rows of outputs, a pool, or labels to settle."""

    @contextmanager
    def start(source, form=None, n=100, output="labels.csv", rater=None):
        pool = output_pool(source) if isinstance(source, list | str) else source
        with ExitStack() as stack:
            server = stack.enter_context(LabelServer())
            stack.enter_context(locked(Path(output)))
            if isinstance(pool, TeamLabels):
                server.show(AgreedFile(Path(output), pool))
            else:
                server.show(LabelFile(Path(output), pool, form or forms.yes_or_no("Good?"), n, 0, rater))
            threading.Thread(target=server.serve_forever, args=[0.005]).start()
            stack.callback(server.shutdown)
            yield Tab(server.url)

    return start
