import pytest

from evenhand.data.files import write_rows


@pytest.fixture
def save(project):
    def write(name, rows):
        write_rows(project / name, rows)
        return name

    return write
