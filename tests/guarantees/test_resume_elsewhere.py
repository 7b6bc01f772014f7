"""Another process never carries a run on with fewer checks than it began with, nor forgets what it had redacted."""

import shutil
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, HttpUrl, field_validator

from planact import ConfigError, Orchestrator, Redact, Task, tool
from planact.testing import FunctionModel, ScriptedModel, call
from support.jobs import direct, plan

GATE = direct("gate", "gate")
gate = tool(lambda: "open, at 5 cents", name="gate", approval=True)


class Quote(BaseModel):
    cents: int

    @field_validator("cents")
    @classmethod
    def is_positive(cls, cents):
        assert cents > 0, "must be positive"
        return cents


def local_types():
    @dataclass
    class Checked:
        cents: int

        def __post_init__(self):
            assert self.cents > 0

    class Plain(BaseModel):
        cents: Decimal
        link: HttpUrl | None = None
        path: Path | None = None

    return Checked, Plain


def quoting(db, wrap=lambda quote: quote):
    """Its first quote is negative."""
    quotes = [wrap({"cents": -5}), wrap({"cents": 5})]
    return Orchestrator(ScriptedModel({"coordinator": [call("gate"), *quotes], "quote": quotes}), tools=[gate], db=db)


async def approved(orchestrator, **options):
    waiting = await orchestrator.run("Go.", run_id="r", **options)
    await orchestrator.approve("r", waiting.pending[0].id)


@pytest.mark.parametrize(
    ("options", "wrap"),
    [
        ({"output": Quote}, dict),
        ({"output": list[Quote]}, lambda quote: [quote]),
        (
            {"plan": plan(GATE, Task(id="quote", instruction="Go.", after=["gate"], output=Quote)), "reflect": False},
            dict,
        ),
    ],
)
async def test_a_types_own_checks_hold_without_passing_it_again(db, options, wrap):
    await approved(quoting(db, wrap), **options)
    result = await quoting(db, wrap).resume("r")
    assert (result.status, result.output) == ("succeeded", wrap({"cents": 5}))


@pytest.mark.parametrize("output", [local_types()[0], Annotated[dict, AfterValidator(lambda quote: Quote(**quote))]])
async def test_a_checked_type_that_cannot_be_found_must_be_passed(tmp_path, output):
    await approved(quoting(db := tmp_path / "runs.db"), output=output)
    with pytest.raises(ConfigError, match=r"has checks of its own.*output="):
        await quoting(db).resume("r")
    assert (await quoting(db).resume("r", output=output)).output.cents == 5


async def test_a_type_that_its_schema_describes_need_not_be_passed(tmp_path):
    await approved(quoting(db := tmp_path / "runs.db"), output=local_types()[1])
    assert (await quoting(db).resume("r")).output == {"cents": -5}


@pytest.mark.parametrize(
    "guard",
    [
        {"policy": lambda context, arguments: None},
        {"result_filter": lambda context, result: result},
        {"validators": [lambda answer: None]},
        {"redact": Redact(values=["hunter2"])},
    ],
)
async def test_a_run_is_neither_resumed_nor_forked_without_its_guard(tmp_path, guard):
    guarded, lax = (Orchestrator(tools=[gate], db=tmp_path / "runs.db", **setup) for setup in (guard, {}))
    await approved(guarded, plan=plan(GATE), reflect=False)
    for carry_on in (lax.resume("r"), lax.fork("r", "gate")):
        with pytest.raises(ConfigError, match=f"began with `{next(iter(guard))}`"):
            await carry_on
    assert (await guarded.resume("r")).output == "open, at 5 cents"


def learner(db):
    """It learns one value from its inputs and one from a result. After the gate, a tool and the model repeat both."""
    said = 'Use 4711 and pa"ss wörd.'
    look, echo = tool(lambda: {"pin": 'pa"ss wörd'}, name="look"), tool(lambda: said, name="echo")

    def respond(request):
        for character in said if request.on_text and request.turn > 3 else ():
            request.on_text(character)
        return [call("look"), call("gate"), call("echo"), said][request.turn - 1]

    return Orchestrator(FunctionModel(respond), tools=[look, gate, echo], db=db, redact=Redact(fields=["pin"]))


async def test_learnt_values_stay_out_of_the_store_and_the_stream_after_a_resume(tmp_path):
    await approved(learner(db := tmp_path / "runs.db"), inputs={"pin": 4711})
    async with learner(db).start("Go.", run_id="r", inputs={"pin": 4711}) as run:
        streamed = "".join([event.text async for event in run if event.kind == "text"])
    await learner(db).fork("r", "echo_1", new_run_id="fork")
    assert streamed == (await learner(db).result("r")).output == "Use [redacted] and [redacted]."
    assert not any(secret.encode() in db.read_bytes() for secret in ("Use 4711", "wörd"))


async def test_the_database_alone_does_not_tell_a_learnt_value(tmp_path, monkeypatch, caplog):
    await approved(learner(db := tmp_path / "runs.db"), inputs={"pin": 4711})
    shutil.copy(db, copy := tmp_path / "copy.db")
    await learner(db).resume("r")
    assert (await learner(db).result("r")).output == "Use [redacted] and [redacted]."
    monkeypatch.setenv("PLANACT_SECRET", "that of another machine")
    await learner(copy).resume("r")
    assert "4711" in (await learner(copy).result("r")).output and "same PLANACT_SECRET" in caplog.text


async def test_a_persons_reason_does_not_store_a_learnt_value(db):
    waiting = await learner(db).run("Go.")
    await learner(db).deny(waiting.run_id, waiting.pending[0].id, 'Not with pa"ss wörd.')
    decisions = [event.data async for event in learner(db).watch(waiting.run_id) if event.kind == "decision"]
    assert [decision["reason"] for decision in decisions] == ["Not with [redacted]."]
