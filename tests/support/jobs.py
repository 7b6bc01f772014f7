"""Shorthand for small runs."""

import json

from planact import Orchestrator, Plan, Role, Task
from planact.testing import ScriptedModel


def plan(*tasks):
    return Plan(tasks=list(tasks))


def work(name, *after, role="worker", **fields):
    return Task(id=name, role=role, instruction=fields.pop("instruction", f"Do {name}."), after=list(after), **fields)


def direct(name, tool, /, *after, when=None, for_each=None, **arguments):
    return Task(id=name, tool=tool, arguments=arguments, after=list(after), when=when, for_each=for_each)


def worker(*tools, **options):
    return Role("worker", "Does the work.", tools=tools, **options)


async def run_tools(tools, *tasks, setup=None, **options):
    """A plan of direct calls, with no model."""
    return await Orchestrator(tools=tools, **setup or {}).run("Go.", plan=plan(*tasks), reflect=False, **options)


async def run_agent(replies, *tools, role=None, task=None, setup=None, **options):
    """One task, `job`, on scripted replies. Gives the result, and the model with its `requests`."""
    model = ScriptedModel({"job": replies}) if isinstance(replies, list) else replies
    orchestrator = Orchestrator(model, [role or worker(*tools)], **setup or {})
    return await orchestrator.run("The goal.", plan=plan(task or work("job")), reflect=False, **options), model


def seen(request):
    """The tool results in a request."""
    return [json.loads(message.content) for message in request.messages if message.role == "tool"]


def said(request):
    return "\n".join(message.content for message in request.messages)


def requests_of(model, prefix):
    return [request for request in model.requests if request.key.startswith(prefix)]


def statuses(result):
    return {name: task.status for name, task in result.tasks.items()}
