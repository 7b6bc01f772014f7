import os
import re
import signal
from pathlib import Path

import pytest

from planact.models.providers import PROVIDERS
from support.llama import local_spec
from support.services import db, postgres, shared_postgres

__all__ = ["db", "local_spec", "postgres", "shared_postgres"]

SLOW = re.compile(
    r"in_a_browser|test_console_tables|test_cards|test_serve\.py|test_histories|test_installed|test_the_examples_of_a_page"
    r"|^tests/(distributed|benchmarks)/"
)
"""The tests of `make test-slow`. They drive a browser, workers or many processes."""


def pytest_configure():
    """A background job ignores Ctrl-C, and so would the processes that its tests start."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "local_spec" in getattr(item, "fixturenames", ()):
            item.add_marker("real_model")
        elif SLOW.search(item.nodeid):
            item.add_marker("slow")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path_factory):
    """No test may reach a developer's own model, key, database or cache."""
    for name in list(os.environ):
        if name.startswith(
            ("PLANACT_", "GOOGLE_API_", *(f"{each.upper()}_" for each in PROVIDERS))
        ) and not name.startswith("PLANACT_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PLANACT_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="session")
def public_data():
    if not (folder := os.environ.get("PLANACT_TEST_DATA")):
        pytest.skip("set PLANACT_TEST_DATA to the folder of public data sets (see docs/development.md)")
    return Path(folder)
