"""Real PostgreSQL, PgBouncer and Temporal servers, which `.ci/services` starts and names in the environment."""

import os
import uuid
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest


def _server(variable, name):
    if address := os.environ.get(variable):
        return address
    reason = f"needs {name}: run `source .ci/services && start_services`, or set {variable}"
    return pytest.skip(reason)


def temporal_address():
    return _server("PLANACT_TEST_TEMPORAL", "Temporal")


def behind_pgbouncer(url):
    """The same database, through a pooler in transaction mode that has one session for all its clients."""
    return _server("PLANACT_TEST_PGBOUNCER", "PgBouncer") + urlsplit(url).path


def execute(url, sql, parameters=None):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql, parameters)
        return cursor.fetchall() if cursor.description else []


@contextmanager
def postgres_database(options=""):
    """The URL of a new, empty database."""
    server, name = _server("PLANACT_TEST_POSTGRES", "PostgreSQL"), f"planact_test_{uuid.uuid4().hex[:12]}"
    execute(server, f"CREATE DATABASE {name} {options}")
    # By default the schema that is named like the user comes first, which would hide a table's missing `planact.`.
    execute(server, f"ALTER DATABASE {name} SET search_path = public")
    try:
        yield urlsplit(server)._replace(path=f"/{name}").geturl()
    finally:
        execute(server, f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def outage(url):
    """The database drops its connections, and takes no new ones."""
    server, name = os.environ["PLANACT_TEST_POSTGRES"], urlsplit(url).path[1:]
    execute(server, f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    try:
        execute(server, "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = %s", [name])
        yield
    finally:
        execute(server, f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


@pytest.fixture(scope="session")
def shared_postgres():
    with postgres_database() as url:
        yield url


@pytest.fixture
def postgres(shared_postgres):
    """The URL of a database that holds nothing of planact's."""
    execute(shared_postgres, "DROP SCHEMA IF EXISTS planact CASCADE")
    return shared_postgres


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, tmp_path):
    """Each kind of database in turn."""
    return str(tmp_path / "runs.db") if request.param == "sqlite" else request.getfixturevalue("postgres")
