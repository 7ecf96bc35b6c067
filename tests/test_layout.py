import ast
import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "evenhand"


def type_names(module):
    for node in ast.parse(module.read_text("utf-8")).body:
        if isinstance(node, ast.ClassDef):
            yield node.name.lstrip("_")
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            name = node.targets[0].id.lstrip("_")
            if name[:1].isupper() and not name.isupper():
                yield name


def test_no_two_types_share_a_name():
    modules = defaultdict(list)
    for module in SOURCE.rglob("*.py"):
        for name in type_names(module):
            modules[name].append(str(module.relative_to(SOURCE)))
    assert len(modules) > 100
    assert {name: where for name, where in modules.items() if len(where) > 1} == {}


def test_the_paths_in_the_architecture_exist():
    paths = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", (ROOT / "docs" / "architecture.md").read_text("utf-8"))
    assert len(paths) > 30
    missing = [path for path in paths if not any((base / path).exists() for base in (SOURCE, SOURCE / "data", ROOT))]
    assert missing == []


def test_the_index_of_benchmarks_lists_only_modules_that_exist():
    names = re.findall(r"^\| `([\w.]+)`", (ROOT / "benchmarks" / "README.md").read_text("utf-8"), re.MULTILINE)
    assert len(names) > 30
    for name in names:
        path = ROOT.joinpath("benchmarks", *name.split("."))
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), name
