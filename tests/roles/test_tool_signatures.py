"""Tools as people write them."""

import asyncio
import contextvars
import datetime
import functools
import signal
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import Annotated, Any

import pytest
from pydantic import AliasChoices, Field

from planact import ConfigError, Orchestrator, Tool, tool
from planact.testing import call
from support.jobs import direct, plan, run_agent, run_tools, seen


async def answers(function, *arguments):
    """What a model is told when it calls the tool with each of these."""
    declared = function if isinstance(function, Tool) else tool(function)
    _, model = await run_agent([[call(declared.name, **each) for each in arguments], "Done."], declared)
    return [shown.get("data", shown.get("error")) for shown in seen(model.requests[1])]


async def test_only_the_argument_that_was_encoded_twice_is_decoded():
    def tag(ids: list[int], sku: str | int, note: str | None, price: Decimal, extra: Any, more: list[int] | str):
        return repr([ids, sku, note, price, extra, more])

    given = {"ids": "[4, 5]", "sku": "12e3", "note": "null", "price": "0.10", "extra": "true", "more": "[1]"}
    assert await answers(tag, given) == ["[[4, 5], '12e3', 'null', Decimal('0.10'), 'true', '[1]']"]


async def test_null_is_taken_where_the_default_is_null_and_nowhere_else():
    def search(language: str = None, page: int = Field(None), limit: int = 5):  # noqa: RUF013
        return [language, page, limit]

    good, bad = await answers(search, {"language": None, "page": None}, {"limit": None})
    assert good == [None, None, 5]
    assert "limit: Input should be a valid integer" in bad


async def test_an_alias_names_a_parameter_for_the_model_and_the_policy():
    def trains(
        from_: Annotated[str, Field(alias="from")],
        to: Annotated[str, Field(validation_alias=AliasChoices("destination", "dest"))],
        class_: int = Field(2, alias="class"),
    ):
        return f"{from_} {to} {class_}"

    assert list(tool(trains).spec.parameters["properties"]) == ["from", "destination", "class"]
    task = direct("a", "trains", **{"from": "Ghent", "destination": "Lille"})
    result = await run_tools([trains], task, setup={"policy": lambda _, arguments: arguments | {"class": 1}})
    assert result.output == "Ghent Lille 1"


def logged(function):
    @functools.wraps(function)
    def inner(*args, **kwargs):
        return function(*args, **kwargs)

    return inner


def search(database, words: str, key: str):
    """Search it.

    Args:
        words: What to find.
        key: The secret key.
    """
    return f"{database} {words} {key}"


@pytest.mark.parametrize(
    "function",
    [
        logged(logged(functools.partial(search, "db", key="hunter22"))),
        functools.update_wrapper(functools.partial(search, "db", key="hunter22"), search),
        functools.partial(logged(functools.partial(logged(search), key="hunter22")), "db"),
    ],
)
async def test_a_bound_argument_stays_hidden_however_it_is_wrapped(function):
    spec = tool(function).spec
    assert (spec.name, spec.description) == ("search", "Search it.")
    assert spec.parameters["properties"] == {"words": {"type": "string", "description": "What to find."}}
    good, bad = await answers(function, {"words": "tea"}, {"words": "tea", "key": "mine"})
    assert good == "db tea hunter22"
    assert "key: Extra inputs" in bad


@pytest.mark.parametrize(
    ("docstring", "rest"),
    [
        ("Move it. Args: source: From where. target: To where, as in a: b.", ""),
        (
            "Move it.\nArgs: source: From where.\n  target (str): To where, as in a: b. Returns: A receipt.",
            "Returns: A receipt.",
        ),
        (
            "Move it.\n\nArgs:\n    source: From\n        where.\n    target: To where, as in a: b.\n\nOnly once.\n\n"
            "Raises:\n    ValueError: If empty.\n\nExample:\n    move('a', 'b')",
            "Only once.\n\nRaises:\n    ValueError: If empty.\n\nExample:\n    move('a', 'b')",
        ),
        (
            "Move it.\n\n:param source: From where.\n:type source: str\n"
            ":param str target: To where, as in a: b.\n:returns: A receipt.",
            ":returns: A receipt.",
        ),
        (
            "Move it.\n\nParameters\n----------\nsource : str\n    From where.\ntarget\n    To where, as in a: b.\n\n"
            "Notes\n-----\nOnly once.",
            "Notes\n-----\nOnly once.",
        ),
    ],
    ids=["inline", "wrapped", "google", "sphinx", "numpy"],
)
def test_the_whole_docstring_reaches_the_model_once(docstring, rest):
    def move(source: str, target: str): ...

    move.__doc__ = docstring
    spec = tool(move).spec
    described = [" ".join(field["description"].split()) for field in spec.parameters["properties"].values()]
    assert described == ["From where.", "To where, as in a: b."]
    assert spec.description == f"Move it.\n\n{rest}".strip()


async def test_types_may_be_imported_only_for_the_type_checker(tmp_path, monkeypatch):
    (tmp_path / "checked_tools.py").write_text(
        "from __future__ import annotations\n"
        "from typing import TYPE_CHECKING\n"
        "if TYPE_CHECKING:\n"
        "    import datetime as dt\n"
        "    from collections.abc import Sequence\n"
        "    from planact import ToolContext\n"
        "    from not_installed import Client, Frame\n"
        "def first(days: Sequence[dt.date], client: Client, context: ToolContext[Client]) -> Frame:\n"
        "    return [days[0].year, client, context.task]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    first = __import__("checked_tools").first
    assert await answers(functools.partial(first, client=1), {"days": ["2026-05-04"]}) == [[2026, 1, "job"]]
    with pytest.raises(ConfigError, match="No module named 'not_installed'"):
        tool(first)


async def test_a_langchain_tool_is_passed_as_it_is():
    from langchain_core.tools import Tool as OneInputTool
    from langchain_core.tools import tool as langchain_tool

    @langchain_tool(parse_docstring=True)
    def add(a: int, b: int = 1) -> int:
        """Add two numbers.

        Args:
            a: The first.
        """
        return a + b

    shout = OneInputTool(name="shout", func=str.upper, description="Shout.")
    [field] = tool(shout).spec.parameters["properties"]
    result = await run_tools([add, shout], direct("a", "add", a=2), direct("b", "shout", **{field: "hi"}))
    assert result.output == {"a": 3, "b": "HI"}
    reading = tool(add, effect="read")
    assert (reading.effect, reading.description) == ("read", "Add two numbers.")
    assert reading.spec.parameters["properties"]["a"] == {"type": "integer", "description": "The first."}


async def test_a_langchain_tool_may_be_a_class_or_async_and_its_refusal_reaches_the_model():
    from langchain_core.documents import Document
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool, InjectedToolArg, ToolException
    from langchain_core.tools import tool as langchain_tool

    class Search(BaseTool):
        name: str = "search"
        description: str = "Search."

        def _run(self, words: str, run_manager=None):
            return [Document(words, metadata={"page": 3})]

    @langchain_tool
    async def book(day: datetime.date, config: RunnableConfig):
        """Book a day."""
        raise ToolException(f"{day:%B} is full.")

    @langchain_tool
    def greet(user: Annotated[str, InjectedToolArg]):
        """Greet."""

    [[found]] = await answers(Search(), {"words": "tea"})
    assert (found["page_content"], found["metadata"]) == ("tea", {"page": 3})
    assert await answers(book, {"day": "2026-05-04"}) == ["May is full."]
    with pytest.raises(ConfigError, match="inject `user`"):
        tool(greet)


@pytest.mark.parametrize(
    ("effect", "lines"),
    [
        ("write", ["x = 1", "x = -1", "X = -1", "X = -1;", "X  = -1;"]),
        ("read", [f"select * from sales where total {op} target" for op in ("<", "<=", ">", "!=", "=")]),
    ],
)
async def test_calls_that_differ_by_an_operator_are_no_loop(effect, lines):
    same = tool(lambda line: [], name="same", effect=effect)
    result, model = await run_agent([*(call("same", line=line) for line in lines), "Done."], same)
    assert result.status == "succeeded"
    assert [message.role for message in model.requests[-1].messages].count("user") == 1  # not even a nudge


def test_run_sync_keeps_one_loop_for_a_tools_client_and_passes_the_callers_context():
    user, loops = contextvars.ContextVar("user"), set()

    async def who():
        loops.add(asyncio.get_running_loop())
        return user.get()

    def run(name):
        user.set(name)
        return Orchestrator(tools=[who]).run_sync("Go.", plan=plan(direct("a", "who")), reflect=False).output

    with ThreadPoolExecutor(2) as pool:
        assert [run("ann"), run("bo"), *pool.map(run, ["cy", "di"])] == ["ann", "bo", "cy", "di"]
    assert len(loops) == 1


def test_ctrl_c_in_run_sync_leaves_the_run_resumable(tmp_path):
    async def hang():
        signal.raise_signal(signal.SIGINT)  # on this thread, and not the one that waits
        await asyncio.Event().wait()

    orchestrator = Orchestrator(tools=[tool(hang, effect="read")], db=tmp_path / "runs.db")
    with pytest.raises(KeyboardInterrupt):
        orchestrator.run_sync("Go.", plan=plan(direct("a", "hang")), reflect=False, run_id="job")
    assert asyncio.run(orchestrator.result("job")).reason == "The caller stopped waiting for the run."
