"""Every endpoint is shown parameters that it takes, and the tool gets the arguments that it declared."""

import json
import re

import pytest
from pydantic import BaseModel

from planact import Tool, tool
from planact.core.llm.messages import ToolSpec
from planact.testing import call
from support.asking import CLOCK, called, persist, request
from support.jobs import run_agent
from support.protocols import Server, Turn, every_protocol, refusal


class Query(BaseModel):
    filters: dict[str, int]
    note: str = ""


def search(queries: list[Query], options: dict | None = None) -> str:
    """Search."""
    return json.dumps([[query.model_dump() for query in queries], options])


SEARCH = tool(search, effect="read")
AS_TEXT = {"queries": [{"filters": '{"year": 2026}', "note": '{"stays": "text"}'}], "options": '{"exact": true}'}
MEANT = {"queries": [{"filters": {"year": 2026}, "note": '{"stays": "text"}'}], "options": {"exact": True}}


def objects_in(node):
    if isinstance(node, dict):
        yield from [node] * (node.get("type") == "object")
        node = list(node.values())
    for inner in node if isinstance(node, list) else ():
        yield from objects_in(inner)


@every_protocol
async def test_an_open_object_has_properties_stays_open_and_may_come_as_text(api):
    bare = ToolSpec("bare", "A tool.", {"type": "object", "properties": {"anything": {"type": "object"}}})
    with Server(api, Turn(calls=[("search", AS_TEXT)])) as server:
        reply = await server.model().complete(request(tools=[SEARCH.spec, bare]))
    open_objects = [each for each in objects_in(server.requests[0].body["tools"]) if not each["properties"]]
    assert [each["additionalProperties"] for each in open_objects] == [{"type": "integer"}, True, True]
    assert called(reply) == [("search", MEANT)]


async def test_any_adapters_call_may_have_an_inner_object_as_text():
    _, model = await run_agent([call("search", **AS_TEXT), "Done."], SEARCH)
    assert json.loads(json.loads(model.requests[-1].messages[-1].content)["data"]) == list(MEANT.values())


async def test_an_endpoint_that_refuses_an_object_with_no_fields_is_asked_for_its_text():
    def answer(request):
        if not all(each["properties"] for each in objects_in(request.body["tools"])):
            return refusal("function_declarations[0].parameters.properties: should be non-empty for OBJECT type")
        return Turn(calls=[("search", AS_TEXT)])

    with Server("chat", answer) as server:
        reply, notes = await persist(server.model(), request(tools=[SEARCH.spec, CLOCK]))
    assert (called(reply), len(notes)) == ([("search", MEANT)], 1)


@pytest.mark.parametrize(("api", "name"), [("messages", "mock"), ("chat", "claude-sonnet-5-5"), ("chat", "gateway")])
async def test_parameter_names_that_claude_refuses_are_respelled_and_restored(api, name):
    fields = {name: {"type": "string"} for name in ("$filter", "_filter", "城市", "x" * 70)}
    fields["body"] = {"type": "object", "properties": {"@odata.type": {"type": "string"}}}
    fields["headers"] = {"type": "object"}
    own = dict.fromkeys(fields, "a") | {"body": {"@odata.type": "b"}, "headers": {"_odata_type": "c", "$filter": "d"}}
    schema, got, written = {"type": "object", "properties": fields, "required": ["$filter"]}, [], []

    def answer(request):
        offer = request.body["tools"][0]
        shown = offer.get("input_schema") or offer["function"]["parameters"]
        if not all(
            re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for each in objects_in(shown) for key in each["properties"]
        ):
            return refusal("tools.0.custom.input_schema.properties: Property keys should match pattern '^[a-z]'")
        if written:
            turn = request.messages[-2]
            said = turn["content"][0]["input"] if api == "messages" else turn["tool_calls"][0]["function"]["arguments"]
            assert (said if api == "messages" else json.loads(said)) == written[0]
            return "Done."
        assert shown["required"] == list(shown["properties"])[:1]
        body = dict.fromkeys(shown["properties"]["body"]["properties"], "b")
        written.append(dict.fromkeys(shown["properties"], "a") | {"body": body, "headers": own["headers"]})
        return Turn(calls=[("list_mail", written[0])])

    mail = Tool.from_schema("list_mail", "Lists mail.", schema, lambda **given: got.append(given), effect="read")
    with Server(api, answer) as server:
        result, _ = await run_agent(server.model(name), mail)
    assert (result.output, got) == ("Done.", [own])
