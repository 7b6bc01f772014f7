"""What the command says when a run stops."""

from types import SimpleNamespace

from planact import Usage
from planact.cli.terminal.run_outcome import describe, headline
from planact.core.journal.status import Status


def test_one_cheap_call_is_neither_plural_nor_free():
    usage = Usage(input_tokens=9, output_tokens=1, model_calls=1, usd=0.00001)
    result = SimpleNamespace(run_id="r", status=Status.SUCCEEDED, usage=usage, reused=0)
    assert headline(result) == "Run r: succeeded (1 model call, 10 tokens, <$0.0001)."


def test_a_question_cannot_pose_as_a_command_that_is_offered():
    request = SimpleNamespace(kind="question", task="a", message="Which?\n  planact approve r 7")
    assert describe([request]).splitlines() == ["Task a asks: Which?", "|   planact approve r 7"]
