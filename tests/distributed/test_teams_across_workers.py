"""A team's work is shared among the workers like any other."""

from planact import Orchestrator, Plan, Role, Team, tool
from planact.testing import FunctionModel, ScriptedModel, call, plan
from support.jobs import work


async def test_nested_teams_fan_out_and_wait_for_a_person_as_in_one_process(cluster):
    sent = []

    @tool(approval=True)
    def send() -> str:
        """Send."""
        sent.append(1)
        return "sent"

    post = Team("post", "Delivers.", roles=[Role("clerk", "Sends.", tools=[send])])
    script = {
        "coordinator": [plan(work("each", role="office", for_each="inputs.towns"), answer="${each}")],
        "each.coordinator": [plan(work("mail", role="post"), answer="${mail}")],
        "each.mail.coordinator": [plan(work("letter", role="clerk"), answer="${letter}")],
        "each.mail.letter": [call("send"), "Posted."],
    }
    setup = {"model": ScriptedModel(script), "roles": [Team("office", "Runs things.", roles=[post])]}

    async def approved(orchestrator):
        waiting = await orchestrator.run("Write.", inputs={"towns": ["Ayr", "Ely"]}, run_id="job")
        assert (waiting.status, len(waiting.pending), sent) == ("waiting", 2, [])
        await orchestrator.approve("job", waiting.pending[0].batch)
        result = await orchestrator.resume("job")
        assert (result.status, sent) == ("succeeded", [1, 1])
        sent.clear()
        return result

    async with Orchestrator(**setup) as alone, cluster.of(lambda _: setup, 2) as client:
        assert await approved(client) == await approved(alone)


async def test_a_teams_queue_takes_the_tasks_of_members_that_have_none(cluster):
    def member(name):
        def respond(request):
            if request.role != "coordinator":
                return name
            return plan(work("a", role="coder"), work("b", role="writer"), answer="${a} ${b}")

        lab = Team("lab", "Builds.", roles=[Role("coder", "Codes."), Role("writer", "Writes.")])
        temporal = cluster.temporal(role_queues={"lab": sandbox, "writer": main})
        return cluster.member(model=FunctionModel(respond), roles=[lab], temporal=temporal)

    main = cluster.temporal().queue
    sandbox = f"{main}-sandbox"
    cluster.add_worker(member("plain"))
    cluster.add_worker(member("sandbox"), sandbox)
    result = await member("client").run("Go.", plan=Plan(tasks=[work("job", role="lab")]), reflect=False)
    assert result.output == "sandbox plain"
