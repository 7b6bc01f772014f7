import pytest

from support.fleet import Cluster, Fleet
from support.services import db, postgres, shared_postgres

__all__ = ["db", "postgres", "shared_postgres"]


@pytest.fixture
async def cluster(postgres):
    cluster = Cluster(postgres)
    yield cluster
    await cluster.stop()


@pytest.fixture
def fleet(postgres, tmp_path):
    fleet = Fleet(tmp_path, postgres)
    yield fleet
    fleet.close()
