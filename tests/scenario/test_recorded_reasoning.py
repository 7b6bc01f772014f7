"""A recording keeps a model's reasoning, so that a live turn can follow a replayed one."""

import json

from support.protocols import Server, Turn, every_protocol

APP = """
from planact import AnthropicModel, OpenAIModel, Orchestrator, Role, tool

@tool(effect="read")
def weather(city: str) -> str:
    "Today's weather."
    return "rain"

model = (AnthropicModel if "API" == "messages" else OpenAIModel)("mock", api="API", base_url="URL")
app = Orchestrator(model, [Role("agent", "Looks.", tools=[weather])])
"""
SCENARIO = """
goal: Look.
orchestrator: app.py:app
reflect: false
plan: [{id: sky, role: agent, instruction: Look at Oslo.}]
expect: {output: Rain.}
"""


@every_protocol
def test_a_run_with_reasoning_replays_and_a_missing_turn_is_recorded_after_it(api, planact, write, tmp_path):
    with Server(api, [Turn("Looking.", [("weather", {"city": "Oslo"})], "Look it up."), "Rain."]) as server:
        write("app.py", APP.replace("API", api).replace("URL", server.url))
        planact("test", write("s.yaml", SCENARIO).name, "--record", code=0)
        planact("test", "s.yaml", code=0)
        assert len(server.requests) == 2

        recording = json.loads((path := tmp_path / "s.recording.json").read_text())
        recording["replies"].popitem()
        path.write_text(json.dumps(recording))
        planact("test", "s.yaml", "--record-changed", code=0)
    _, first, again = server.requests
    assert (again.body, "Look it up." in json.dumps(again.body)) == (first.body, True)
