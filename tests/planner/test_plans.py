import pytest
from pydantic import BaseModel

from planact import Condition, Limits, Orchestrator, Plan, PlanError, Role, Task, tool
from planact.testing import ScriptedModel
from support.jobs import direct, plan, run_tools, statuses, work, worker


@tool(effect="read")
def weather(city: str) -> dict:
    """Today's weather. Args: city: Its name."""
    return {"city": city, "rain": city == "Tianjin", "mm": 12 if city == "Tianjin" else 0, "sky": "Light Rain"}


@tool(effect="read")
async def echo(value=None):
    """Gives the value back. Args: value: Anything."""
    return value


class Forecast(BaseModel):
    rain: bool


async def problems(*tasks, limits=None, **options):
    model = ScriptedModel({})
    with pytest.raises(PlanError) as refusal:
        await Orchestrator(model, [worker(weather, echo)], limits=limits).run("Go.", plan=plan(*tasks), **options)
    assert model.requests == []
    return refusal.value.problems


def test_a_plan_round_trips_as_json():
    original = plan(
        direct("sky", "weather", city="天津"),
        work("advice", "sky", output=Forecast, when=Condition(ref="sky.mm", op=">", value=0), done_when="advised"),
        work("each", "sky", for_each="${sky.cities}", must_call=["weather"], writes=["a.md"]),
    )
    assert Plan.from_json(original.to_json()) == original
    for encoding in ("utf-8-sig", "utf-16"):
        assert Plan.from_json(original.to_json().encode(encoding)) == original


def test_a_plan_gives_its_graph_and_mermaid_text():
    drawn = plan(work("a"), work("b", "a"), work("end", "a", "b", role='x"]<b>'))
    assert sorted(drawn.graph().edges) == [("a", "b"), ("a", "end"), ("b", "end")]
    assert drawn.graph().nodes["b"]["task"] == drawn.tasks[1]
    assert "n0 --> n1" in drawn.mermaid()
    assert "<b>" not in drawn.mermaid()


def test_a_mistyped_field_is_a_plan_error():
    with pytest.raises(PlanError, match=r"task 'a'.*depends"):
        Task(id="a", depends=["b"])
    with pytest.raises(PlanError, match="JSON"):
        Plan.from_json("{")


async def test_every_problem_is_named_at_once_before_any_spending():
    found = await problems(
        work("a", "c"),
        work("b", "a"),
        work("c", "b"),
        work("twin"),
        work("twin"),
        work("lost", "twn", role="workr"),
        direct("call", "wether"),
        direct("peek", "echo", value="${twn.x}"),
        direct("bare", "weather", town="x"),
        direct("typed", "weather", city=3),
        direct("given", "echo", value="${inputs.nme}"),
        inputs={"name": 1},
    )
    text = "\n".join(found)
    for expected in (
        "a -> b -> c -> a",
        "'twin' is used by 2",
        "task 'twn'; did you mean 'twin'",
        "did you mean 'worker'",
        "did you mean 'weather'",
        "${twn.x}: unknown task 'twn'",
        "needs the argument 'city'",
        "unknown argument 'town'",
        "valid string",
        "did you mean 'name'",
    ):
        assert expected in text


async def test_a_plan_has_a_size_limit():
    assert "limit is 2" in (await problems(work("a"), work("b"), work("c"), limits=Limits(tasks=2)))[0]
    assert await problems() == ["the plan has no tasks"]


async def test_a_tool_that_two_roles_define_differently_needs_the_role():
    other = Role("other", "Too.", tools=[tool(lambda city: "other", name="weather", effect="read")])
    orchestrator = Orchestrator(roles=[worker(weather), other])
    with pytest.raises(PlanError, match="set the role"):
        await orchestrator.run("Go.", plan=plan(direct("a", "weather", city="x")), reflect=False)
    chosen = Task(id="a", role="other", tool="weather", arguments={"city": "x"})
    assert (await orchestrator.run("Go.", plan=plan(chosen), reflect=False)).output == "other"


async def test_references_keep_their_type_or_become_text():
    value = {"mm": "${sky.mm}", "line": "${sky.mm} mm in ${inputs.places[-1].name}", "all": "${inputs.places.*.name}"}
    result = await run_tools(
        [weather, echo],
        direct("sky", "weather", city="${inputs.places.0.name}"),
        direct("out", "echo", "sky", value=value | {"literal": "$${HOME}"}),
        inputs={"places": [{"name": "Tianjin"}, {"name": "Oslo"}]},
    )
    assert result.output == {"mm": 12, "line": "12 mm in Oslo", "all": ["Tianjin", "Oslo"], "literal": "${HOME}"}
    assert result.usage.model_calls == 0


async def test_references_are_never_code_and_results_are_never_references():
    result = await run_tools(
        [echo],
        direct("a", "echo", value="${inputs.text}"),
        direct("b", "echo", "a", value="${a}"),
        direct("c", "echo", "a", value="${a.__class__}"),
        inputs={"text": "${inputs.secret}", "secret": "s"},
    )
    assert result.tasks["b"].output == "${inputs.secret}"
    assert "no '__class__'" in result.tasks["c"].error


@pytest.mark.parametrize(
    ("when", "runs"),
    [
        ("sky.rain", True),
        ({"ref": "sky.rain", "op": "false"}, False),
        ({"ref": "sky.rain", "value": False}, False),
        ({"ref": "sky.mm", "op": ">=", "value": 12}, True),
        ({"ref": "sky.mm", "op": "<", "value": "${sky.mm}"}, False),
        ({"ref": "sky.sky", "op": "contains", "value": "rain"}, True),
        ({"ref": "sky.city", "op": "in", "value": ["Oslo"]}, False),
    ],
)
async def test_a_skipped_branch_does_not_block_a_join(when, runs):
    result = await run_tools(
        [weather, echo],
        direct("sky", "weather", city="Tianjin"),
        direct("remind", "echo", "sky", when=when, value="umbrella"),
        direct("log", "echo", "remind", value="logged"),
        direct("join", "echo", "sky", "log", value="${remind}"),
    )
    branch = "succeeded" if runs else "skipped"
    assert statuses(result) == {"sky": "succeeded", "remind": branch, "log": branch, "join": "succeeded"}
    assert (result.status, result.output) == ("succeeded", "umbrella" if runs else None)


async def test_a_condition_on_a_missing_field_fails_rather_than_skips():
    result = await run_tools(
        [weather, echo], direct("sky", "weather", city="Oslo"), direct("b", "echo", "sky", when="sky.rian")
    )
    assert result.status == "partial"
    assert "did you mean 'rain'" in result.tasks["b"].error


@pytest.mark.parametrize("cities", [["Oslo", "Tianjin", "Lima"], []])
async def test_a_task_fans_out_over_a_list_found_at_run_time(cities):
    result = await run_tools(
        [weather, echo],
        direct("list", "echo", value=cities),
        direct("sky", "weather", "list", for_each="list", city="${item}"),
        direct("wet", "echo", "sky", for_each="sky", when="item.rain", value="${item.city}"),
    )
    assert [entry["city"] for entry in result.tasks["sky"].output] == cities
    assert result.output == [city if city == "Tianjin" else None for city in cities]


async def test_a_fan_out_is_capped():
    result = await run_tools(
        [echo],
        direct("each", "echo", for_each="inputs.items", value="${item}"),
        inputs={"items": [1, 2, 3]},
        setup={"limits": Limits(fan_out=2)},
    )
    assert result.status == "failed"
    assert "3 items, and the fan-out limit is 2" in result.reason


async def test_several_last_tasks_give_their_outputs_by_id_in_their_own_types():
    @tool(effect="read")
    def forecast() -> Forecast:
        """Tomorrow."""
        return Forecast(rain=True)

    async with Orchestrator(tools=[echo, forecast]) as orchestrator:
        result = await orchestrator.run(
            "Go.", plan=plan(direct("a", "echo", value=1), direct("b", "forecast")), reflect=False
        )
        assert await orchestrator.result(result.run_id) == result
    assert result.output == {"a": 1, "b": Forecast(rain=True)}


@pytest.mark.parametrize(
    ("task", "after"),
    [
        (direct("t", "echo", value="${a.x} and ${b}"), ["a", "b"]),
        (direct("t", "echo", "b", value="${a}"), ["b"]),  # it waits for `a` already, through `b`
        (work("t", instruction="Use ${b}, and ${HOME}.", when="c.ok"), ["c", "b"]),
        (work("t", for_each="c.names"), ["c"]),
        (Task(id="t", sql='SELECT d FROM a x, "c" JOIN b.rows ON 1 ORDER BY x, d'), ["a", "c", "b"]),
        (Task(id="t", sql="WITH d AS (SELECT 1 FROM ${c}) SELECT 'FROM a' FROM d -- JOIN b"), ["c"]),
        (Task(id="t", sql="SELECT 1 FROM (SELECT a, b FROM c), d WHERE x IS DISTINCT FROM a"), ["c", "d"]),
    ],
)
def test_a_task_waits_for_whatever_it_refers_to(task, after):
    made = plan(work("a"), work("b", "a"), work("c"), work("d"), task)
    assert made.tasks[-1].after == after
    assert Plan.from_json(made.to_json()) == made


@pytest.mark.parametrize(
    ("task", "answer", "problem"),
    [
        (Task(id="t"), None, "give it a role and an instruction"),
        (Task(id="t", instruction="Do.", must_call=["echo"]), None, "takes no `must_call`"),
        (Task(id="t", sql="SELECT 1", tool="echo"), None, "a sql task takes no `tool`"),
        (Task(id="t", sql="SELECT 1", for_each="inputs.rows"), None, "use a JOIN"),
        (Task(id="t", sql="SELECT * FROM inputs.row"), None, "did you mean 'rows'"),
        (work("t", tolerate=2), None, "needs for_each"),
        (work("top"), "top", 'as in "${top}"'),
        (work("top"), {"best": "${tpo}"}, "did you mean 'top'"),
    ],
)
async def test_mistakes_in_a_wide_plan_are_named(task, answer, problem):
    orchestrator = Orchestrator(ScriptedModel({}), [worker(echo)])
    with pytest.raises(PlanError) as refusal:
        await orchestrator.run("Go.", plan=Plan(tasks=[task], answer=answer), inputs={"rows": []})
    assert problem in refusal.value.problems[0]
