"""A typed answer holds what the model meant: nothing is forced on it, and nothing doubtful passes."""

import json

import jsonschema
import pytest
from pydantic import BaseModel, ConfigDict, Field

from planact import Orchestrator, Plan, Task
from planact.testing import ScriptedModel
from support.protocols import Server, every_protocol

HOSTED = [("responses", "gpt-6.1-terra"), ("chat", "gemini-3.8-flash"), ("messages", "claude-sonnet-5-5")]


class Address(BaseModel):
    city: str
    floor: int = 0


class Person(BaseModel):
    name: str
    age: int = Field(-1, ge=-1, description="In years.")
    nickname: str | None = "none known"
    homes: list[Address] = []


class Found(BaseModel):
    company: str | None = None
    city: str | None = None


def enforced(request):
    body = request.body
    form = body.get("text", body.get("output_config", {})).get("format") or body["response_format"]["json_schema"]
    assert form.get("strict", True)
    return form["schema"]


async def extract(model, output):
    plan = Plan(tasks=[Task(id="t", for_each="inputs.texts", instruction="Extract.", output=output)])
    async with Orchestrator(model) as orchestrator:
        return await orchestrator.run("Extract.", plan=plan, inputs={"texts": ["Ann, of Lyon"]}, reflect=False)


@every_protocol
async def test_a_strict_schema_lets_the_model_leave_out_what_is_optional(api):
    blank = {"name": "Ann", "age": None, "nickname": None, "homes": [{"city": "Lyon", "floor": None}]}
    without = {"name": "Ann", "nickname": None, "homes": [{"city": "Lyon"}]}

    def answer(request):
        jsonschema.validate(said := without if api == "messages" else blank, enforced(request))
        return json.dumps(said)

    with Server(api, answer) as server:
        result = await extract(server.model(), Person)
    assert result.output == [Person(name="Ann", nickname=None, homes=[Address(city="Lyon")])]
    assert len(server.requests) == 1


@pytest.mark.parametrize(("api", "name"), HOSTED)
@pytest.mark.parametrize("output", [Address, float, list[Address]])
async def test_a_model_that_is_held_to_a_schema_can_still_give_up(api, name, output):
    def answer(request):
        schema = enforced(request)
        assert "null for every field" in schema["description"]
        jsonschema.validate(said := dict.fromkeys(schema["required"]), schema)
        return json.dumps(said)

    with Server(api, answer) as server:
        result = await extract(server.model(name), output)
    assert (result.status, len(server.requests)) == ("failed", 1)
    assert "found no value" in result.reason


async def test_nulls_that_the_type_allows_are_an_answer():
    with Server("responses", '{"company": null, "city": null}') as server:
        assert (await extract(server.model("gpt-6.1-terra"), Found)).output == [Found()]


async def test_what_claude_cannot_enforce_is_still_described_to_it():
    with Server("messages", '{"name": "Ann"}') as server:
        await extract(server.model("claude-sonnet-5-5"), Person)
    age = enforced(server.requests[0])["properties"]["age"]
    assert age == {"type": "integer", "description": 'In years. {"default":-1,"minimum":-1}'}


RIGHT = {"company": "Acme", "city": "Lyon"}


@pytest.mark.parametrize(
    "doubtful",
    [
        '{"company": "Acme Holdings"}\nNo, that is wrong. It is:\n{"company": "Acme"}',
        '```json\n{"company": "Ace"}\n```\nOr rather {"company": "Acme"}',
        '```json\n{"company": "Ace"}\n```\n```json\n{"company": "Acme"}\n```',
        '{"company": "Ace"}{"company": "Acme"}',
        """{"company": "Ace"} Correction: {'company': 'Acme'}""",
        '{"company": "Ace", "company": "Acme"}',
        json.dumps({"type": "object", "properties": RIGHT}),
        json.dumps({"Found": RIGHT}),
        json.dumps({"company": None, "city": None, "results": [RIGHT]}),
        '{"company": "Acme", "address": {"city": "Lyon"}}',
        '{"company": "Acme", "City": "Lyon"}',
        '{"firm": "Acme", "town": "Lyon"}',
    ],
)
@pytest.mark.parametrize("output", [Found, Found.model_json_schema()], ids=["class", "schema"])
async def test_a_reply_that_could_pass_with_the_wrong_value_is_sent_back(doubtful, output):
    model = ScriptedModel({"t": [doubtful, RIGHT]})
    (row,) = (await extract(model, output)).output
    assert (dict(row), len(model.requests)) == (RIGHT, 2)


@pytest.mark.parametrize(
    "clear",
    [
        'As [1] says, it is {"company": "Acme"}.',
        '{"company": "Acme"}\nOnce more:\n```json\n{"company":"Acme"}\n```',
        '{"company": "Acme", "reasoning": "It says so."}',
        'The form {company} is filled in as {"company": "Acme"}',
    ],
)
async def test_a_reply_with_one_meaning_is_taken_at_once(clear):
    assert (await extract(ScriptedModel({"t": clear}), Found)).output == [Found(company="Acme")]


async def test_a_field_that_the_type_reads_under_another_name_is_not_misplaced():
    class Firm(BaseModel):
        model_config = ConfigDict(populate_by_name=True, serialize_by_alias=True)
        company: str | None = Field(None, alias="Firma")

    assert (await extract(ScriptedModel({"t": {"company": "Acme"}}), Firm)).output == [Firm(company="Acme")]


async def test_a_wrapped_row_inside_a_list_is_sent_back():
    model = ScriptedModel({"t": [json.dumps([{"row": RIGHT}]), json.dumps([RIGHT])]})
    assert (await extract(model, list[Found])).output == [[Found(**RIGHT)]]
