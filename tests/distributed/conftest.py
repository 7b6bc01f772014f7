import pytest

from support.fleet import Cluster, Fleet


@pytest.fixture
async def cluster(postgres):
    cluster = Cluster(postgres)
    yield cluster
    await cluster.stop()


@pytest.fixture
def heartbeat_timeout():
    """Long enough that none of several workers on a busy machine is presumed dead by mistake."""
    return 4


@pytest.fixture
def fleet(postgres, tmp_path, heartbeat_timeout):
    fleet = Fleet(tmp_path, postgres, heartbeat_timeout)
    yield fleet
    fleet.close()
