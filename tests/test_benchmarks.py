import math
import os

from benchmarks.features.__main__ import ENVIRONMENT, measure, run
from benchmarks.features.table import Group, python


def test_a_feature_gets_the_files_that_it_names_and_is_measured_alone(tmp_path):
    steps = {
        "count": python("assert len(app.rows('outputs.jsonl')) == 7; bytearray(b'x') * 100_000_000"),
        "idle": "true",
    }
    (_, large), (_, small) = run(Group(7, "rows", steps), steps, 7, tmp_path, os.environ | ENVIRONMENT)
    assert small < 50 < 95 < large


def test_a_feature_that_fails_is_not_timed(tmp_path, capsys):
    assert all(map(math.isnan, measure("exit 3", tmp_path, None)))
    assert "exited with 3" in capsys.readouterr().err
