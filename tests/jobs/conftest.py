import pytest

from harness.agent import Agent


@pytest.fixture(scope="session")
def _agent():
    agent = Agent().start()
    yield agent
    agent.stop()


@pytest.fixture
def agent(_agent):
    _agent.reset()
    return _agent
