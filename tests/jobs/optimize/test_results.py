import json
import subprocess
import sys
from dataclasses import replace

import pytest

from benchmarks.optimizers.planted import FakeModel, examples, follower, one_step, two_steps
from evenhand import COPROOptimizer, InputError, Optimization
from evenhand.jobs.optimize.prompts import Prompt
from harness.public_data import ROOT

# Written by the first release. Every later one must open it.
VERSION_1 = """{
  "format": "evenhand-optimization", "version": 1, "name": "describe", "optimizer": "COPROOptimizer",
  "model": "fake:model", "metric": "checked", "judge": "code", "threshold": 0.7,
  "steps": [{"step": "describe", "before": {"instruction": "Describe.", "demos": []},
             "after": {"instruction": "colour=2", "demos": [{"input": "size of 東京", "output": "4"}]}}],
  "history": [{"calls": 28, "score": 0.0}, {"calls": 60, "score": 1.0}],
  "trained_on": 28, "held_out": 12, "coverage": 1.0, "min_coverage": 0.95, "baseline_score": 0.0, "score": 1.0,
  "baseline_pass_rate": 0.0, "pass_rate": 1.0, "gain_interval": [0.47, 1.0], "error": null, "stopped": null,
  "calls": 84, "cached": 0, "cost": null
}"""


@pytest.fixture
def program():
    return one_step(COPROOptimizer(2, 1), FakeModel(lambda request: len(request.messages) > 2 and "4"))


async def test_a_result_saves_and_loads_whole(program, project):
    best = await program.aoptimize([{"input": f"東京 {number}", "output": "4"} for number in range(30)])
    best.save("best.json")
    loaded = Optimization.load("best.json", program)
    assert best.improved and loaded.to_dict() == best.to_dict() and str(loaded) == str(best)
    assert await program.load("best.json")("Paris") == "4"
    assert await program("Paris") == "false"  # The original is unchanged.
    assert "東京" in (project / "best.json").read_text(encoding="utf-8")


def test_version_1_opens(program, project):
    (project / "old.json").write_text(VERSION_1, encoding="utf-8-sig")
    best = Optimization.load("old.json", program)
    assert best.program.render("x") == "[system]\ncolour=2\n\n[user]\nsize of 東京\n\n[assistant]\n4\n\n[user]\nx"
    assert "  [system]\n  colour=2\n\n  [user]\n  size of 東京\n\n  [assistant]\n  4" in str(best)
    with pytest.raises(InputError, match="saved without its requests"):
        best.export("requests.json")
    assert str(best).splitlines()[-2:] == [
        "Improved: checked went from 0.00 to 1.00 on 12 held-out examples (+1.00, 95% interval +0.47 to +1.00).",
        "Cost unknown: 84 calls, and 0 cached.",
    ]
    assert [(row["prompt"], row["demos"], row["score"]) for row in best.to_rows()] == [
        ("before", 0, 0),
        ("after", 1, 1),
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "Cannot read saved.json"),
        (VERSION_1[:200], "saved.json is damaged: it is not valid JSON"),
        ("[" * 100_000, "saved.json is damaged: it is not valid JSON"),
        ("[]", "is not a saved optimization"),
        (VERSION_1.replace('"version": 1', '"version": 3'), "has version 3, from a newer evenhand"),
        (VERSION_1.replace('"colour=2"', "null"), r"saved.json is damaged: steps.0.after.instruction"),
        (VERSION_1.replace('"step": "describe"', '"step": "other"'), "The prompts are for other, but describe has"),
    ],
    ids=["absent", "cut", "nested", "foreign", "newer", "edited", "another program"],
)
def test_a_bad_file_gets_a_clear_error(program, project, text, complaint):
    if text:
        (project / "saved.json").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=complaint):
        program.load("saved.json")


def test_a_models_text_stays_text_and_a_failed_save_says_why(project):
    best = two_steps(COPROOptimizer(1, 1), FakeModel(follower)).optimize(examples(0, 4))
    hostile = replace(best, steps=(replace(best.steps[0], after=Prompt("\x1b[2J<script>")),))
    assert "\x1b" not in str(hostile) and "<script>" not in hostile._repr_html_()
    with pytest.raises(InputError, match="Cannot write"):
        best.save(project / "nowhere" / "best.json")
    hostile.save("best.json")
    assert json.loads((project / "best.json").read_text())["steps"][0]["after"]["instruction"] == "\x1b[2J<script>"


def test_the_decorated_function_keeps_its_types(project):
    pytest.importorskip("mypy")
    (project / "user.py").write_text("""
from evenhand.jobs.optimize.copro import COPROOptimizer
from evenhand.jobs.optimize.decorator import optimize
from evenhand.jobs.optimize.steps import step

@step(max_tokens=5)
async def plan(task: str) -> str:
    raise NotImplementedError

@optimize(optimizer=COPROOptimizer(breadth=2, seed=1), metric="exact_match", steps=[plan])
def count(text: str, *, limit: int = 3) -> int:
    return limit

async def use() -> tuple[int, str]:
    count(5)  # type: ignore[arg-type]
    count.optimize(["a"]).program("a", limit="3")  # type: ignore[arg-type]
    plan.render()  # type: ignore[call-arg]
    return count.load("best.json")("a"), await plan("a")
""")
    # Only the tuning package is read: the SDKs' types would take a minute.
    (project / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\nno_site_packages = True\nignore_missing_imports = True\nfollow_imports = skip\n"
        f"mypy_path = {ROOT / 'src'}\n"
        "[mypy-evenhand.jobs.optimize.*,evenhand.core.arguments]\nfollow_imports = silent\n"
    )
    checked = subprocess.run([sys.executable, "-m", "mypy", "user.py"], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
