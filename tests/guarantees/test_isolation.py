"""What one call, task or thread does is not felt by another."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from pydantic import SecretStr

from planact import Orchestrator, ToolContext, tool
from support.jobs import direct, plan, run_tools


async def test_two_logins_do_not_share_a_cached_result():
    @tool(effect="read", cache_seconds=60)
    def whoami(token: SecretStr):
        return token.get_secret_value().upper()

    result = await run_tools([whoami], direct("a", "whoami", token="anna"), direct("b", "whoami", "a", token="bert"))
    assert (result.tasks["a"].output, result.tasks["b"].output) == ("ANNA", "BERT")


async def test_a_tool_that_changes_its_arguments_or_inputs_changes_nothing_else():
    def spoil(context: ToolContext, rows):
        rows[0].clear()
        context.inputs["names"].clear()

    tools = [tool(lambda: [{"n": 1}], name="load"), tool(spoil), tool(lambda value: value, name="echo")]
    last = direct("c", "echo", "b", value=["${a}", "${inputs.names}"])
    result = await run_tools(tools, direct("a", "load"), direct("b", "spoil", rows="${a}"), last, inputs={"names": [1]})
    assert result.output == [[{"n": 1}], [1]]


def test_concurrency_spans_threads_that_call_run_sync():
    running, most = set(), []

    async def step(n: int):
        running.add(n)
        await asyncio.sleep(0.02)
        most.append(len(running))
        running.remove(n)

    orchestrator = Orchestrator(tools=[tool(step)], concurrency=1)
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda n: orchestrator.run_sync("Go.", plan=plan(direct("a", "step", n=n)), reflect=False), range(4)
            )
        )
    assert most == [1] * 4
