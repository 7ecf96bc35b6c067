import subprocess
import sys
from textwrap import dedent

import pytest

from tests.support.scripts import with_test_helpers


@pytest.fixture
def suite(project):
    """Write a user's test file, and get a function that runs pytest on it in a process of its own."""
    (project / "pyproject.toml").write_text('[tool.evenhand]\njudge_model = "gpt-4o"\n')

    def write(source):
        (project / "test_app.py").write_text("import pytest\nimport evenhand\n" + dedent(source))
        return lambda *arguments: subprocess.run(
            [sys.executable, "-m", "pytest", *arguments], env=with_test_helpers(), capture_output=True, text=True
        )

    return write
