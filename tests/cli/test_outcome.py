"""What the command says when a run stops."""

import logging
import sys
from types import SimpleNamespace

import pytest
import typer

from planact import Usage
from planact.cli.common import execute
from planact.cli.outcome import describe, headline
from planact.engine.result import Status


def test_one_cheap_call_is_neither_plural_nor_free():
    usage = Usage(input_tokens=9, output_tokens=1, model_calls=1, usd=0.00001)
    result = SimpleNamespace(run_id="r", status=Status.SUCCEEDED, usage=usage)
    assert headline(result) == "Run r: succeeded (1 model call, 10 tokens, <$0.0001)."


def test_a_question_cannot_pose_as_a_command_that_is_offered():
    request = SimpleNamespace(kind="question", task="a", message="Which?\n  planact approve r 7")
    assert describe(request).splitlines() == ["Task a asks: Which?", "|   planact approve r 7"]


def test_a_warning_that_nobody_reads_does_not_fail_the_command(monkeypatch):
    def closed(text):
        raise BrokenPipeError

    async def command():
        logging.getLogger("planact").warning("Into a pipe whose reader has gone.")

    with monkeypatch.context() as patch, pytest.raises(typer.Exit) as stopped:
        patch.setattr(sys, "stderr", SimpleNamespace(write=closed))
        execute(command())
    assert stopped.value.exit_code == 0
