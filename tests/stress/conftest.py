import pytest
from harness import Workspace


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)
