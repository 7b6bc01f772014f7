"""planact's side of a simulation: a scripted model that is charged as `simulation.one_loop` is."""

from planact.testing import FunctionModel, as_reply


class SimulatedModel(FunctionModel):
    """`respond(request)` gives each reply, as for a FunctionModel. Requests are not kept."""

    def __init__(self, meter, respond):
        super().__init__(respond, context_window=1_000_000)
        self.meter, self._script = meter, respond

    async def complete(self, request):
        reply = as_reply(self._script(request))
        messages = [[message.role, _calls(message.calls) or message.content] for message in request.messages]
        tools = [_description(spec) for spec in request.tools]
        sent = [messages, tools, *filter(None, [request.schema])]
        await self.meter.charge(sent, _calls(reply.calls) or reply.text, is_turn=request.role != "map")
        return reply


def for_one_loop(*tools):
    """planact's tools, as `one_loop` takes them."""
    return {tool.name: (_description(tool.spec), tool.function) for tool in tools}


def _calls(calls):
    return [{"name": call.name, "arguments": call.arguments} for call in calls]


def _description(spec):
    return {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
