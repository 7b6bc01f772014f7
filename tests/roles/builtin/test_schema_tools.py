import json

from planact import Role, Tool
from support.specialists import tools_of

# These gold calls contradict their own schema: text where it wants an array, and words where it wants integers.
CONTRADICTORY = {("parallel_multiple_21", "linear_regression_fit"), ("parallel_multiple_94", "sort_list")}


def chosen(gold):
    """The data lists the acceptable values of each argument, with "" for leaving it out."""
    if isinstance(gold, list):
        return [chosen(entry) for entry in gold]
    if not isinstance(gold, dict):
        return gold
    stated = {name: [value for value in values if value != ""] for name, values in gold.items()}
    return {name: chosen(values[0]) for name, values in stated.items() if values}


async def test_schemas_as_people_write_them_register_and_take_their_gold_calls(public_data):
    lines = (public_data / "tool_schemas" / "parallel_multiple.jsonl").read_text().splitlines()
    registered, taken, refused = 0, 0, set()
    for case in map(json.loads, lines):
        tools = {
            entry["name"]: Tool.from_schema(entry["name"], entry["description"], entry["parameters"], dict)
            for entry in case["function"]
        }
        registered += len(tools)
        for ((name, gold),) in (call.items() for call in case["ground_truth"]):
            try:
                assert tools[name].parameters.bind(chosen(gold)) == chosen(gold)
                taken += 1
            except ValueError:
                refused.add((case["id"], name))
    assert (registered, taken, refused) == (520, 605, CONTRADICTORY)


async def test_a_tool_with_a_dotted_name_and_loose_types_runs():
    schema = {"type": "dict", "properties": {"radius": {"type": "float"}}, "required": ["radius"]}
    width = Tool.from_schema("circle.width", "A circle's width.", schema, lambda radius: 2 * radius, effect="read")
    async with tools_of(Role("geometer", "Measures.", tools=[width])) as tools:
        assert await tools.call("circle.width", radius=1.5) == 3
