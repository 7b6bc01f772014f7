"""The coordinator as an agent: it answers, calls tools or plans, and its next turn is the reflection."""

import json

import pytest
from pydantic import BaseModel

from planact import Budget, Limits, Orchestrator, Plan, Role, Task, ToolError, tool
from planact.testing import ScriptedModel, accept, call, keep, plan
from support.endpoint import Endpoint, failure
from support.jobs import direct, requests_of, said, seen, statuses, work, worker


@tool(effect="read")
def weather(city: str) -> dict:
    """Today's weather. Args: city: Its name."""
    if city == "Atlantis":
        raise ToolError("No such city.")
    return {"city": city, "rain": len(city)}


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(sent):
    def send(text: str) -> str:
        """Send a message. Args: text: What to say."""
        if text == "bad":
            raise ToolError("Refused.")
        sent.append(text)
        return f"sent {text}"

    return tool(send)


OTHER = Role("other", "Does other work.")


async def run(turns, *roles, tools=(weather,), script=None, setup=None, **options):
    model = ScriptedModel({"coordinator": turns, **(script or {})})
    return await Orchestrator(model, roles, tools=tools, **setup or {}).run("The goal.", **options), model


def offered(request):
    return [spec.name for spec in request.tools]


async def test_a_greeting_takes_one_call_and_needs_no_team():
    result, _ = await run("Hello!", tools=())
    assert (result.status, result.output, result.usage.model_calls, result.tasks) == ("succeeded", "Hello!", 1, {})


@pytest.mark.parametrize("own_plan", [None, Plan(tasks=[work("a", instruction="The goal.")])])
async def test_whoever_has_the_whole_job_gets_the_goal_as_the_user_said_it(own_plan):
    _, model = await run("Done.", worker(weather), OTHER, script={"a": "Done."}, plan=own_plan, reflect=False)
    system, user = model.requests[0].messages
    assert user.content == "The goal." and "\n#" not in system.content


async def test_calls_become_tasks_and_each_request_extends_the_last():
    result, model = await run([[call("weather", city="Oslo"), call("weather", city="${x}")], "Wet."])
    first, second = model.requests
    assert (result.status, result.output, result.revisions) == ("succeeded", "Wet.", 0)
    assert [(task.id, task.tool) for task in result.plan.tasks] == [("weather_1", "weather"), ("weather_2", "weather")]
    assert [entry["data"]["city"] for entry in seen(second)] == ["Oslo", "${x}"]
    assert (second.tools, second.messages[:2], said(second).count("The goal.")) == (first.tools, first.messages, 1)


async def test_25_dependent_steps_take_26_calls():
    result, _ = await run([*(call("weather", city="x" * n) for n in range(25)), "Done."])
    assert (result.status, result.usage.model_calls, len(result.tasks), result.revisions) == ("succeeded", 26, 25, 0)


async def test_the_last_turn_forbids_tools():
    turns = [call("weather", city="Oslo"), "Wet.\nPARTIAL: Rome."]
    result, model = await run(turns, setup={"limits": Limits(rounds=2)}, reflect=False)
    assert [request.may_call for request in model.requests] == [True, False]
    assert (result.status, result.reason) == ("partial", "Left undone: Rome.")


async def test_a_coordinator_that_repeats_itself_is_stopped():
    result, _ = await run([call("weather", city="Oslo")] * 20, reflect=False)
    assert result.status == "partial" and result.usage.model_calls < 8


async def test_a_plan_can_use_an_earlier_call_and_give_the_answer_itself():
    query = Task(id="wet", sql="SELECT city FROM all_of WHERE rain > 4")
    each = direct("all_of", "weather", for_each=["Oslo", "Bergen"], city="${item}")
    result, _ = await run([call("weather", city="Rome"), plan(each, query, answer="${weather_1.city}: ${wet.0.city}")])
    assert (result.status, result.output, result.usage.model_calls) == ("succeeded", "Rome: Bergen", 2)


async def test_a_specialists_answer_is_passed_through():
    result, _ = await run(plan(work("a"), answer="${a}"), worker(), OTHER, script={"a": "Mine."})
    assert (result.status, result.output, result.usage.model_calls) == ("succeeded", "Mine.", 2)


async def test_bad_calls_go_back_and_the_good_ones_beside_them_run():
    calls = [call("weather"), call("nothing"), plan(work("a", role="nobody")), call("weather", city="Oslo")]
    result, model = await run([calls, "Wet."])
    assert [entry["ok"] for entry in seen(model.requests[1])] == [False, False, False, True]
    assert (result.status, list(result.tasks)) == ("succeeded", ["weather_1"])


async def test_a_failed_look_up_that_is_worked_around_needs_no_critic():
    result, model = await run([call("weather", city="Atlantis"), call("weather", city="Athens"), "Dry."])
    assert "No such city." in seen(model.requests[1])[0]["error"]
    assert (result.status, result.usage.model_calls) == ("succeeded", 3)


async def test_a_failed_write_calls_in_the_critic_and_rules_out_success(send):
    result, model = await run([call("send", text="bad"), "Sent!"], tools=[send], script={"review": accept("Not sent.")})
    assert (result.status, result.output) == ("failed", "Not sent.")
    assert "Sent!" in said(model.requests[-1]) and "Refused." in said(model.requests[-1])


@pytest.mark.parametrize("how", ["always", "critic_model"])
async def test_the_critic_runs_on_request_and_can_keep_the_answer(how):
    setup = {"critic_model": ScriptedModel({"review": keep()})} if how == "critic_model" else None
    result, _ = await run("Hello!", script={"review": keep()}, setup=setup, reflect="always" if not setup else True)
    assert (result.status, result.output, result.usage.model_calls) == ("succeeded", "Hello!", 2)


async def test_only_redoing_work_is_a_revision_and_it_is_bounded():
    turns = [*(plan(work("a", instruction=f"Try {n}.")) for n in range(3)), plan(work("b")), "Done."]
    limits = {"limits": Limits(revisions=1)}
    result, model = await run(turns, worker(), OTHER, script={"a": "A", "b": "B"}, setup=limits)
    assert (result.status, result.revisions, len(requests_of(model, "task/a"))) == ("succeeded", 1, 2)
    assert "limit on revisions" in seen(requests_of(model, "plan")[3])[-1]["error"]


async def test_work_done_in_part_makes_the_run_partial():
    script = {"a": "Two of three.\nPARTIAL: the third", "review": keep()}
    result, _ = await run([plan(work("a")), "All done."], worker(), OTHER, script=script)
    assert result.status == "partial" and "the third" in result.reason


async def test_a_team_of_one_has_no_hand_over(send, sent):
    role = worker(send, instructions="Be curt.", validators=[lambda text: None if "!" not in text else "no shouting"])
    result, model = await run([call("send", text="hi"), "Sent!", "Sent."], role, tools=())
    assert "Be curt." in said(model.requests[0]) and "no shouting" in said(model.requests[-1])
    assert (result.status, result.output, sent) == ("succeeded", "Sent.", ["hi"])


async def test_in_a_larger_team_a_roles_writes_stay_behind_its_instructions(send, sent):
    turns = [[call("send", text="hi"), plan(direct("a", "send", text="hi"))], "I cannot."]
    _, model = await run(turns, worker(weather, send, instructions="Ask first."), OTHER, tools=())
    assert (offered(model.requests[0]), sent) == (["weather", "plan"], [])
    assert "only worker may call send" in seen(model.requests[1])[1]["error"]


async def test_a_tool_of_the_users_may_be_called_plan():
    own = tool(lambda: "mine", name="plan", effect="read")
    result, model = await run([call("plan"), "Done."], tools=[own])
    assert (offered(model.requests[0]), result.tasks["plan_1"].output) == (["plan", "plan_tasks"], "mine")


async def test_many_tools_cost_no_turn_while_their_schemas_are_modest():
    tools = [tool(lambda: "found", name=f"tool{n}", effect="read") for n in range(60)]
    result, model = await run([call("tool7"), "Done."], tools=tools)
    assert (len(offered(model.requests[0])), result.usage.model_calls) == (61, 2)


async def test_of_too_many_tools_only_those_asked_for_are_described():
    first = (
        "Look one thing up in the catalogue, e.g. a kettle, by its name or by any of the other words that it goes by."
    )
    about = f"{first} " + "There is much more to say. " * 90
    tools = [tool(lambda: "found", name=f"tool{n}", description=about, effect="read") for n in range(30)]
    result, model = await run([call("load_tools", names=["tool7"]), call("tool7"), "Done."], tools=tools)
    assert f"\ntool7: {first}\n" in model.requests[0].messages[0].content
    assert [offered(request) for request in model.requests[::2]] == [
        ["load_tools", "plan"],
        ["load_tools", "plan", "tool7"],
    ]
    assert result.tasks["tool7_1"].output == "found"


async def test_a_typed_answer_is_checked_and_may_look_like_a_plan():
    class Todo(BaseModel):
        tasks: list[dict[str, str]]

    result, _ = await run(["Prose.", {"tasks": [{"role": "cook"}]}], output=Todo)
    assert (result.output, result.usage.model_calls) == (Todo(tasks=[{"role": "cook"}]), 2)


@pytest.mark.parametrize("reflect", [True, "always"])
async def test_the_answer_streams_once(reflect):
    model = ScriptedModel({"coordinator": [call("weather", city="Oslo"), "It is wet."], "review": keep()})
    async with (
        Orchestrator(model, tools=[weather]) as orchestrator,
        orchestrator.start("Go.", reflect=reflect) as started,
    ):
        assert "".join([event.text async for event in started if event.kind == "text"]) == "It is wet."


async def test_an_approval_is_resumed_elsewhere_with_nothing_asked_or_sent_twice(db, sent):
    send = tool(lambda text: sent.append(text), name="send", approval=True)
    turns = [call("weather", city="Oslo"), call("send", text="hi"), "Sent."]
    waiting, _ = await run(turns, tools=[weather, send], setup={"db": db})
    model = ScriptedModel({"coordinator": turns})
    async with Orchestrator(model, tools=[weather, send], db=db) as orchestrator:
        await orchestrator.approve(waiting.run_id, waiting.pending[0].id)
        result = await orchestrator.resume(waiting.run_id)
    assert (result.output, sent, [request.turn for request in model.requests]) == ("Sent.", ["hi"], [3])
    assert len(seen(model.requests[0])) == 2


async def test_under_review_plan_nothing_runs_unseen_and_a_refusal_is_heard(send, sent):
    model = ScriptedModel({"coordinator": [call("send", text="hi"), call("send", text="hello"), "Sent."]})
    async with Orchestrator(model, tools=[send]) as orchestrator:
        (request,) = (await orchestrator.run("Go.", review_plan=True, run_id="r")).pending
        await orchestrator.deny("r", request.id, reason="Be formal.")
        (request,) = (await orchestrator.resume("r")).pending
        assert sent == [] and "Be formal." in said(model.requests[-1])
        await orchestrator.approve("r", request.id)
        assert ((await orchestrator.resume("r")).status, sent) == ("succeeded", ["hello"])


async def test_the_coordinator_can_ask_a_question():
    model = ScriptedModel({"coordinator": [call("ask_user", question="Where?"), call("weather", city="Oslo"), "Wet."]})
    async with Orchestrator(model, tools=[weather]) as orchestrator:
        (request,) = (await orchestrator.run("Go.", questions=True, run_id="r")).pending
        await orchestrator.answer("r", request.id, "In Oslo.")
        result = await orchestrator.resume("r")
    assert (result.output, result.usage.model_calls) == ("Wet.", 3) and "In Oslo." in said(model.requests[-1])


async def test_a_fork_goes_on_from_the_changed_call_and_repeats_no_write(send, sent):
    model = ScriptedModel({"coordinator": [call("weather", city="Oslo"), call("send", text="hi"), "Sent."]})
    async with Orchestrator(model, tools=[weather, send]) as orchestrator:
        await orchestrator.run("Go.", run_id="r")
        result = await orchestrator.fork("r", "weather_1", arguments={"city": "Bergen"})
    assert (result.status, sent, [request.turn for request in model.requests[3:]]) == ("succeeded", ["hi"], [2, 3])
    assert seen(model.requests[3])[0]["data"]["city"] == "Bergen"


async def test_a_write_that_it_saw_succeed_may_be_repeated_on_purpose(send, sent):
    await run([call("send", text="hi"), call("send", text="hi"), "Twice."], tools=[send])
    assert sent == ["hi", "hi"]


async def test_rounds_stop_at_the_budget_and_go_on_with_more():
    model = ScriptedModel({"coordinator": [*(call("weather", city="x" * n) for n in range(4)), "Done."]})
    async with Orchestrator(model, tools=[weather]) as orchestrator:
        stopped = await orchestrator.run("Go.", budget=Budget(model_calls=3), run_id="r")
        assert (stopped.status, stopped.usage.model_calls, len(stopped.output)) == ("over_budget", 3, 3)
        result = await orchestrator.resume("r", budget=Budget(model_calls=9))
    assert (result.output, set(statuses(result).values())) == ("Done.", {"succeeded"})


@pytest.mark.parametrize("questions", [False, True])
async def test_a_model_with_no_function_calling_plans_by_json_actions(questions):
    def answer(request):
        if request.tools:
            return failure(400, "This model does not support tools.")
        written = {"tasks": [{"id": "a", "tool": "weather", "arguments": {"city": "Oslo"}}], "answer": "${a.rain} mm"}
        return json.dumps({"thought": "Look it up.", "action": "plan", "input": written | {"intent": "Stay dry."}})

    with Endpoint(answer) as endpoint:
        result = await Orchestrator(endpoint.model(), tools=[weather]).run("Go.", questions=questions)
    assert (result.status, result.output, result.plan.intent) == ("succeeded", "4 mm", "Stay dry.")


async def test_an_answer_that_looks_like_a_plan_is_the_answer():
    rota = '{"tasks":[{"id":"wash","role":"cook"}]}'
    result, _ = await run([rota], tools=[weather])
    assert (result.status, result.output) == ("succeeded", rota)


async def test_a_failed_write_cannot_be_removed_when_two_roles_have_a_tool_of_its_name(send):
    roles = [Role("mail", "Mails.", tools=[send]), Role("chat", "Chats.", tools=[tool(send.function)])]
    tasks = [
        {"id": "tell", "role": "mail", "tool": "send", "arguments": {"text": "bad"}},
        {"id": "one", "sql": "SELECT 1"},
    ]
    turns = [call("plan", tasks=tasks), call("plan", tasks=[], remove=["tell"]), "Sent."]
    script = {"repair:tell": [json.dumps({"action": "give_up"})], "review": [accept("Sent.")]}
    result, _ = await run(turns, *roles, script=script)
    assert (result.status, result.tasks["tell"].status) == ("partial", "failed")


@pytest.mark.parametrize(
    ("other", "status"),
    [
        ({"sql": "SELECT 1"}, "failed"),
        ({"tool": "weather", "arguments": {"city": "Oslo"}}, "failed"),
        ({"tool": "send", "arguments": {"text": "good"}}, "succeeded"),
    ],
)
async def test_a_failed_write_can_be_replaced_only_by_what_may_write(send, other, status):
    failing = {"id": "tell", "tool": "send", "arguments": {"text": "bad"}}
    turns = [call("plan", tasks=[failing]), call("plan", tasks=[{"id": "tell", **other}]), "Sent."]
    script = {"repair:tell": [json.dumps({"action": "give_up"})], "review": [accept("Sent.")]}
    result, _ = await run(turns, tools=[send, weather], script=script)
    assert (result.status, result.tasks["tell"].status) == (status, status)


def bad_plans(count):
    return [call("plan", tasks=[{"id": "a", "tool": f"missing_{n}"}]) for n in range(count)]


async def test_a_model_that_cannot_write_a_plan_goes_on_as_a_plain_agent():
    result, model = await run([*bad_plans(3), call("weather", city="Oslo"), "Rain."])
    assert (result.status, result.output, statuses(result)) == ("succeeded", "Rain.", {"weather_1": "succeeded"})
    assert [offered(request) for request in model.requests] == [["weather", "plan"]] * 3 + [["weather"]] * 2
    assert "without a plan" in model.requests[3].messages[-1].content


async def test_going_on_without_plans_is_tried_once():
    result, _ = await run(bad_plans(9))
    assert (result.status, result.usage.model_calls) == ("failed", 6)


async def test_a_job_whose_writes_need_a_plan_does_not_go_on_without_one(send):
    result, _ = await run(bad_plans(9), worker(send), OTHER)
    assert (result.status, result.usage.model_calls) == ("failed", 3)
    assert "missing_2" in result.reason


async def test_a_run_that_gave_up_plans_resumes_without_them(tmp_path, sent):
    post = tool(lambda text: sent.append(text), name="post", approval=True)
    model = ScriptedModel({"coordinator": [*bad_plans(3), call("post", text="Hi"), "Posted."]})
    team = Orchestrator(model, tools=[post], db=tmp_path / "runs.db")
    waiting = await team.run("The goal.")
    await team.approve(waiting.run_id, waiting.pending[0].id)
    result = await team.resume(waiting.run_id)
    assert (result.status, sent, offered(model.requests[-1])) == ("succeeded", ["Hi"], ["post"])


async def test_the_last_try_at_an_answers_form_is_held_to_its_schema():
    class Forecast(BaseModel):
        rain: int

    turns = [call("weather", city="Oslo"), "It rains.", {"type": "object"}, {"rain": 4}]
    result, model = await run(turns, output=Forecast)
    assert result.output == Forecast(rain=4)
    assert [bool(request.tools) for request in model.requests] == [True, True, True, False]
    assert model.requests[0].messages[-1].content.endswith('like this: {"rain": …}')


async def test_an_answer_that_is_held_to_its_schema_keeps_its_gap():
    schema = {"type": "object", "properties": {"rain": {"type": "integer"}}, "required": ["rain"]}
    result, _ = await run(["Rain.\nPARTIAL: Bergen"] * 2 + [{"rain": 4}], output=schema, reflect=False)
    assert (result.status, result.output) == ("partial", {"rain": 4}) and "Bergen" in result.reason
