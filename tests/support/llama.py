"""A real model behind llama.cpp."""

import os
from pathlib import Path

import pytest


@pytest.fixture
def local_spec(monkeypatch, tmp_path_factory):
    """ "local:FILE.gguf", with `llama-server` on PATH and held to two threads."""
    program, weights = os.environ.get("PLANACT_TEST_LLAMA_SERVER"), os.environ.get("PLANACT_TEST_GGUF")
    if not (program and weights):
        pytest.skip("set PLANACT_TEST_LLAMA_SERVER and PLANACT_TEST_GGUF to llama-server and a small model")
    folder = tmp_path_factory.mktemp("llama")
    (folder / "llama-server").symlink_to(Path(program).absolute())
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("LLAMA_ARG_THREADS", os.environ.get("LLAMA_ARG_THREADS", "2"))
    monkeypatch.setenv("LLAMA_ARG_TOP_K", "1")  # always the likeliest token, so that a test can be repeated
    monkeypatch.setenv("LLAMA_OFFLINE", "1")
    return f"local:{weights}"
