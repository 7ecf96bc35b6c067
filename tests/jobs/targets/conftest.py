import json

import pytest


@pytest.fixture
def write(project):
    """Writes files into the project, beside `questions.jsonl`, whose 20 answers are their own questions."""
    rows = [{"input": f"q{n}", "expected": f"q{n}"} for n in range(20)]
    (project / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def write(files):
        for name, text in files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text)

    return write
