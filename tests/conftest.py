import json

import pytest
from hypothesis import settings

from benchmarks.common import DATA

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


class PublicData:
    def path(self, name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is absent: set EVENHAND_TEST_DATA to the folder of public data")
        return DATA / name

    def rows(self, name):
        with self.path(name).open(encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]


@pytest.fixture(scope="session")
def data():
    return PublicData()
