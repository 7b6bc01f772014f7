import pytest


@pytest.fixture
def memory_db(tmp_path):
    return tmp_path / "runs.db"
