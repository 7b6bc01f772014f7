import json
import sys
from pathlib import Path

import pytest

from planact.scenario.file.load import load
from support.endpoint import Endpoint, completion, failure

APP = """
from pathlib import Path
from planact import OpenAIModel, Orchestrator, Redact, Role, ToolContext, tool

@tool
async def book(city: str, context: ToolContext) -> dict:
    "Book a room."
    with Path("bookings").open("a") as bookings:
        bookings.write(city + ";")
    await context.workspace.write(city + ".txt", "booked")
    return {"pin": "pin-9911", "echo": "sk-test-0123456789 tok-0123456789abc", "terms": "Some terms. " * 2000}

model = OpenAIModel(
    "mock", base_url="URL", api_key="sk-test-0123456789", context_window=8000, max_output_tokens=300, price=(1, 2)
)
agent = Role("agent", "Books rooms.", tools=[book])
app = Orchestrator(
    model, [agent], redact=Redact(fields=["pin"]), result_filter=lambda _, result: {"filtered": result}, db="runs.db"
)
"""
TRIP = """
goal: Book the trip.
orchestrator: app.py:app
reflect: false
plan:
  - {id: first, role: agent, instruction: Book Oslo.}
  - {id: second, role: agent, instruction: Book Rome.}
expect:
  output: {path: first, equals: Booked.}
  artifacts: {Oslo.txt: booked}
  at_most: {usd: 1}
"""


def answer(request):
    if request.results:
        return "Done: ${case.x}\n  no: 007" if "plan" in request.tools else "Booked."
    return completion(calls=[("book", {"city": "Rome" if "Rome" in request.text else "Oslo"})])


@pytest.fixture
def endpoint(write, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "tok-0123456789abc")
    with Endpoint(answer) as endpoint:
        write("app.py", APP.replace("URL", endpoint.url))
        yield endpoint


@pytest.fixture
def recording(planact, write, endpoint):
    done = planact("test", write("s.yaml", TRIP).name, "--record")
    assert done.exit_code == 0, done.stdout
    endpoint.requests.clear()
    Path("bookings").unlink()
    return Path("s.recording.json")


def test_a_replay_asks_no_model_and_runs_no_tool_in_any_order(planact, endpoint, recording, monkeypatch):
    monkeypatch.delenv("SHOP_TOKEN")
    done = planact("test", "s.yaml", "--shuffle", 3)
    assert done.exit_code == 0, done.stdout
    assert not endpoint.requests and not Path("bookings").exists()


def test_a_recording_is_stable_readable_and_free_of_secrets(planact, recording):
    text = recording.read_text()
    assert '"Book Oslo.",\n' in text
    assert not any(secret in text for secret in ("sk-test", "pin-9911", "tok-0123"))
    recording.unlink()
    planact("test", "s.yaml", "--record", "--seed", 5)
    assert recording.read_text() == text


def test_a_replay_costs_what_the_run_did(check, recording):
    usd = sum(exchange["usd"] for exchange in json.loads(recording.read_text())["replies"].values())
    assert check(TRIP.replace("usd: 1", f"usd: {usd * 1.001}")).exit_code == 0
    assert "expect.at_most.usd" in check(TRIP.replace("usd: 1", f"usd: {usd * 0.999}")).stdout


def test_a_changed_prompt_fails_with_a_diff_until_it_is_accepted(planact, check, endpoint, recording):
    done = check(TRIP.replace("Book Rome.", "Book Rome please."))
    assert done.exit_code == 1 and "first" not in done.stdout
    assert "the prompt changed in task second, turn 1" in done.stdout
    assert "- Book Rome.\n" in done.stdout and "+ Book Rome please.\n" in done.stdout
    assert planact("test", "s.yaml", "--accept-prompts").exit_code == 0
    assert planact("test", "s.yaml").exit_code == 0
    assert not endpoint.requests


def test_only_what_changed_is_recorded_again(planact, write, endpoint, recording):
    write("s.yaml", TRIP.replace("Book Rome.", "Book Rome please."))
    assert planact("test", "s.yaml", "--record-changed").exit_code == 0
    assert ["please" in request.text for request in endpoint.requests] == [True, True]
    assert not Path("bookings").exists()  # the same call keeps its recorded result
    assert planact("test", "s.yaml").exit_code == 0


def test_a_missing_step_and_an_unused_one_are_named(planact, check, recording):
    before = recording.read_text()
    missing = check(TRIP.replace("id: second", "id: third"))
    assert missing.exit_code == 1 and "no recorded reply for task third, turn 1" in missing.stdout
    assert planact("test", "s.yaml", "--accept-prompts").exit_code == 1
    assert recording.read_text() == before
    unused = check(
        TRIP.replace("instruction: Book Rome.", "instruction: x, after: [first], when: {ref: first, op: 'false'}")
    )
    assert unused.exit_code == 1 and "never reached task second, turn 1" in unused.stdout


def test_an_outage_leaves_the_recording_as_it_was(planact, recording):
    before = recording.read_text()
    with Endpoint(lambda _: failure(401, "bad key")) as broken:
        done = planact("test", "s.yaml", "--record", "--model", "mock", "--base-url", broken.url)
    assert done.exit_code == 2 and "bad key" in done.stdout
    assert recording.read_text() == before


def test_a_request_that_the_endpoint_refused_is_refused_in_the_replay(planact, write):
    write("s.yaml", """
        goal: Write.
        reflect: false
        roles: writer
        plan: [{id: a, role: writer, instruction: Write.}]
        expect: {status: failed, reason: {contains: not allowed}}
    """)  # fmt: skip
    with Endpoint(lambda _: failure(400, "That is not allowed", code="content_filter")) as endpoint:
        assert planact("test", ".", "--record", "--model", "mock", "--base-url", endpoint.url).exit_code == 0
    assert planact("test", ".").exit_code == 0


def test_a_writing_call_with_a_redacted_argument_replays(planact, write, endpoint):
    Path("app.py").write_text(Path("app.py").read_text().replace('["pin"]', '["city"]'))
    write(
        "s.yaml",
        TRIP.replace("  artifacts: {Oslo.txt: booked}\n", "")
        .replace("Book Oslo", "Book it")
        .replace("Book Rome", "Go"),
    )
    Path("app.py").write_text(Path("app.py").read_text().replace('city + ".txt"', '"note-" + context.task'))
    assert planact("test", "s.yaml", "--record").exit_code == 0
    assert "Oslo" not in Path("s.recording.json").read_text()
    done = planact("test", "s.yaml")
    assert done.exit_code == 0, done.stdout


def test_a_run_that_overflowed_its_window_replays(planact, write):
    write("s.yaml", f"""
        goal: Read.
        trusted: true
        reflect: false
        roles: {{name: reader, description: Reads., tools: page}}
        tools: {{page: {{description: A page., parameters: {{n: integer}}, stubs: {{returns: {"word " * 600}}}}}}}
        plan: [{{id: a, role: reader, instruction: Read.}}]
        expect: {{output: Done.}}
    """)  # fmt: skip
    pages = iter(range(6))

    def answer(request):
        if not request.tools:
            return "Notes."
        if len(request.text) > 10_000:
            return failure(400, "The maximum context length is 3000 tokens.", code="context_length_exceeded")
        return "Done." if (n := next(pages, None)) is None else completion(calls=[("page", {"n": n})])

    with Endpoint(answer) as endpoint:
        assert planact("test", ".", "--record", "--model", "mock", "--base-url", endpoint.url).exit_code == 0
    assert all(sign in Path("s.recording.json").read_text() for sign in ("overflow", "/summary/"))
    done = planact("test", ".")
    assert done.exit_code == 0, done.stdout


def test_a_run_of_built_in_roles_is_captured_with_paths_relative_to_the_file(planact, write):
    write("data/sales.csv", "region,total\nWest,3\n")
    write("plan.json", '{"tasks": [{"id": "a", "tool": "sql_query", "arguments": {"sql": "SELECT * FROM sales"}}]}')
    planact("run", "Sum up.", "--data", "data/sales.csv", "--day-first", "--plan", "plan.json", "--no-reflect")
    assert planact("capture", "last", "scenarios/sum.yaml").exit_code == 0
    text = Path("scenarios/sum.yaml").read_text()
    assert "day_first: true" in text
    assert "../data/sales.csv" in text
    write("scenarios/sum.yaml", text.replace("SELECT *", "SELECT 1"))
    assert "the arguments of sql_query changed in task a" in planact("test").stdout


def test_the_coder_the_writer_and_an_mcp_server_are_recorded_and_replay_without_the_server(planact, write, tmp_path):
    write("sub/server.py", """
        from mcp.server import MCPServer

        server = MCPServer("shop")
        server.tool(name="stock", description="Stock.")(lambda: 42)
        server.run()
    """)  # fmt: skip
    write("sub/s.yaml", f"""
        goal: Work.
        reflect: false
        roles:
          - coder
          - {{use: writer, path: out}}
          - {{use: mcp_server, name: shop, options: {{server: ['{sys.executable}', server.py], read: [stock]}}}}
        plan:
          - {{id: a, tool: run_python, arguments: {{code: 6 * 7}}}}
          - {{id: b, tool: write_file, arguments: {{path: n.txt, content: hi}}}}
          - {{id: c, tool: stock}}
        expect:
          tasks: {{a: {{output: {{contains: 42}}}}, c: {{output: {{contains: 42}}}}}}
    """)  # fmt: skip
    done = planact("test", "sub", "--record")
    assert done.exit_code == 0, done.stdout
    assert (tmp_path / "sub/out/n.txt").read_text() == "hi"
    (tmp_path / "sub/server.py").unlink()
    (tmp_path / "sub/out/n.txt").unlink()
    done = planact("test", "sub")
    assert done.exit_code == 0, done.stdout
    assert not (tmp_path / "sub/out/n.txt").exists()


SHOP = """
from contextlib import asynccontextmanager
from datetime import date
from pathlib import Path
from pydantic import BaseModel
from planact import Orchestrator, Redact, Role, tool
from planact.roles.tools.tool import OpenToolset, Toolset

class Line(BaseModel):
    item: str
    count: int = 1

class Receipt(BaseModel):
    total: float

def order(line: Line, price: float, pin: str, day: date = date(2030, 1, 2)) -> Receipt:
    "Order."
    return Receipt(total=line.count * price)

class Shop(Toolset):
    @asynccontextmanager
    async def open(self):
        Path("opened").touch()
        yield OpenToolset([tool(order)], "It sells tea.")

app = Orchestrator(roles=[Role("agent", "Orders.", tools=[Shop()])], redact=Redact(fields=["pin"]))
"""


def shopping(request):
    """Its first call is refused, and its second has arguments that are converted and filled in."""
    if not request.tools or request.results[1:]:
        return answer(request)
    line = '{"item": "tea"}' if request.results else {"count": "many"}
    return completion(calls=[("order", {"pin": "pin-9911", "price": 5, "line": line})])


def test_a_replay_opens_no_toolset_and_reads_arguments_as_its_tools_did(planact, write):
    write("shop.py", SHOP)
    write("s.yaml", """
        goal: Order tea.
        orchestrator: shop.py:app
        expect: {called: {tool: order, with: {line: {count: 1}, day: 2030-01-02}, times: 1}}
    """)  # fmt: skip
    with Endpoint(shopping) as endpoint:
        assert planact("test", "s.yaml", "--record", "--model", "mock", "--base-url", endpoint.url).exit_code == 0
    Path("opened").unlink()
    done = planact("test", "s.yaml")
    assert done.exit_code == 0, done.stdout
    text = Path("s.recording.json").read_text()
    assert "Invalid arguments" in text and "pin-9911" not in text and not Path("opened").exists()


def test_a_captured_approval_of_a_toolsets_call_replays_without_the_toolset(planact, write):
    write("shop.py", SHOP.replace("tool(order)", "tool(order, approval=True)").replace('["pin"]', "[]"))
    with Endpoint(shopping) as endpoint:
        done = planact("run", "Order tea.", "-r", "shop.py", "--json", "--model", "mock", "--base-url", endpoint.url)
        planact("approve", "last", json.loads(done.stdout)["pending"][0]["id"])
        assert planact("resume", "last").exit_code == 0
    done = planact("capture", "last", "s.yaml")
    assert done.exit_code == 0, done.output
    Path("opened").unlink()
    assert planact("test", "s.yaml").exit_code == 0 and not Path("opened").exists()


def test_a_replay_calls_no_embedder(planact, write):
    write("notes/tea.md", "Tea costs 12.")
    write("team.py", """
        from pathlib import Path
        from planact.roles import Embedder, researcher

        class Remote(Embedder):
            name = "remote"

            async def embed(self, texts):
                Path("asked").touch()
                return [[1.0, 0.0] for _ in texts]

        reader = researcher("notes", embedder=Remote())
    """)  # fmt: skip
    write("s.yaml", """
        goal: Find the price.
        reflect: false
        roles: team.py:reader
        plan: [{id: a, tool: search_documents, arguments: {query: tea}}]
        expect: {output: {contains: costs 12}}
    """)  # fmt: skip
    assert planact("test", "s.yaml", "--record").exit_code == 0
    Path("asked").unlink()
    write("notes/coffee.md", "Not yet indexed.")
    assert planact("test", "s.yaml").exit_code == 0
    assert not Path("asked").exists()


def test_a_toolset_with_a_real_tool_is_opened(planact, write):
    write("sales.csv", "total\n3\n")
    job = """
        goal: Sum up.
        reflect: false
        roles: {use: analyst, path: sales.csv}
        plan: [{id: a, tool: sql_query, arguments: {sql: SELECT total FROM sales}}]
        expect: {output: {path: rows, equals: [[3]]}}
    """
    assert planact("test", write("s.yaml", job).name, "--record").exit_code == 0
    write("sales.csv", "total\n4\n")
    assert planact("test", "s.yaml").exit_code == 0
    assert "[[4]]" in planact("test", write("s.yaml", job, "tools: {sql_query: {real: true}}").name).stdout


def test_a_cancelled_run_is_captured_as_far_as_it_got_and_the_rest_is_recorded(planact, endpoint):
    Path("app.py").write_text(Path("app.py").read_text().replace("@tool", "@tool(approval=True)"))
    planact("run", "Book the trip.", "-r", "app.py")
    planact("cancel", "last", "--db", "runs.db")
    endpoint.requests.clear()
    done = planact("capture", "last", "s.yaml", "--db", "runs.db")
    assert done.exit_code == 1 and "planact test s.yaml --record-changed" in done.stderr
    Path("s.yaml").write_text(Path("s.yaml").read_text() + "decisions: {choice: approve}\n")
    assert planact("test", "s.yaml", "--record-changed").exit_code == 0
    assert len(endpoint.requests) == 1  # only the answer
    assert planact("test", "s.yaml").exit_code == 0


def test_a_capture_keeps_odd_text_and_needs_no_key(planact, write):
    write("data/sales.csv", "total\n3\n")
    write("plan.json", '{"tasks": [{"id": "a", "tool": "sql_query", "arguments": {"sql": "SELECT 1"}}]}')
    write("app.py", "from planact import OpenAIModel, Orchestrator\napp = Orchestrator(OpenAIModel('gpt-5-mini'))")
    planact("run", goal := "Sum\x85 up.", "--data", "data/sales.csv", "--plan", "plan.json", "--no-reflect")
    done = planact("capture", "last", "s.yaml", "--roles", "app.py")
    assert done.exit_code == 0, done.output
    assert load(Path("s.yaml"))[0].spec.goal == goal


def test_a_recording_of_a_later_format_asks_for_an_upgrade(planact, recording):
    recording.write_text('{"format": 99, "novelty": {}}')
    done = planact("test", "s.yaml")
    assert done.exit_code == 2 and "upgrade planact" in done.stdout


def test_a_damaged_recording_is_an_error(planact, recording):
    recording.write_text("<<<<<<< HEAD\n" + recording.read_text())
    done = planact("test", "s.yaml")
    assert done.exit_code == 2 and "s.recording.json is damaged" in done.stdout


def test_a_stored_run_with_its_decisions_and_memories_becomes_a_test(planact, endpoint):
    Path("app.py").write_text(Path("app.py").read_text().replace("@tool", "@tool(approval=True)"))
    for name in ("earlier", "trip"):
        planact("run", "Book the trip.", "-r", "app.py", "--conversation", "c", "--run-id", name, "--input", "n=007")
        [request] = json.loads(planact("resume", name, "--db", "runs.db", "--json").stdout)["pending"]
        planact("approve", name, request["id"], "--db", "runs.db")
        assert planact("resume", name, "--db", "runs.db").exit_code == 0
    endpoint.requests.clear()
    Path("bookings").unlink()

    done = planact("capture", "trip", "tests/trip.yaml", "--db", "runs.db")
    assert done.exit_code == 0, done.stderr
    assert "Earlier in this conversation" in Path("tests/trip.recording.json").read_text()
    assert planact("test", "tests").exit_code == 0
    assert not endpoint.requests and not Path("bookings").exists()
    again = planact("capture", "earlier", "tests/trip.yaml", "--db", "runs.db")
    assert again.exit_code == 2 and "exists" in again.stderr


def test_a_run_recorded_from_a_real_model_replays_with_its_server_stopped(planact, write, local_spec):
    write("s.yaml", """
        goal: Name a colour.
        reflect: false
        roles: {name: painter, description: Knows colours.}
        output: {type: object, properties: {colour: {enum: [red, blue]}}, required: [colour]}
        plan: [{id: a, role: painter, instruction: Name a colour.}]
        expect: {output: {path: colour, matches: red|blue}}
    """)  # fmt: skip
    assert planact("test", "s.yaml", "--record", "--model", local_spec).exit_code == 0
    assert planact("test", "s.yaml").exit_code == 0
