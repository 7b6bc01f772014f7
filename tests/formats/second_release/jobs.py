"""The jobs in this folder, each with its scripted replies from the first turn to the last."""

from dataclasses import dataclass, field

from planact import File, Plan, Task
from planact.testing import accept, call, keep, plan, revise


@dataclass
class Job:
    setup: str
    goal: str
    replies: dict
    options: dict = field(default_factory=dict)
    message: str | None = None
    """The user sends this when the run first waits."""


async def finish(orchestrator, run_id):
    """Resume a run until it ends, as a person would who approves everything."""
    while (result := await orchestrator.resume(run_id)).status == "waiting":
        request = result.pending[0]
        if request.kind == "unknown_outcome":
            await orchestrator.answer(run_id, request.id, f"invited {request.arguments['guest']}")
        else:
            await orchestrator.approve(run_id, request.batch or request.id, by="dana")
    return result


def summary(result):
    return {
        "status": result.status,
        "output": result.output,
        "tasks": {name: getattr(task.output, "name", task.output) for name, task in result.tasks.items()},
        "files": {name: file.data.decode() for name, file in result.files.items()},
        "revisions": result.revisions,
        "model_calls": result.usage.model_calls,
    }


def asked(model):
    return sorted(f"{request.role} {request.task} {request.turn}" for request in model.requests)


PAY_TEA, PAY_MILK = call("pay", item="tea", cents=12), call("pay", item="milk", cents=7)
BUY = Task(id="buy", role="clerk", instruction="Buy the tea.")
BUY_BOTH = Task(id="buy", role="clerk", instruction="Buy the tea and the milk.")
ASK_ANN = Task(id="ask", tool="invite", arguments={"guest": "Ann"}, after=["buy"])
KIND = {"type": "object", "properties": {"kind": {"enum": ["drink", "food"]}}, "required": ["kind"]}
SLOTS = {
    "intent": "Have tea in the house.",
    "assumptions": ["One packet will do."],
    "t1": {"id": "cost", "work": {"tool": "price", "arguments": {"item": "tea"}}, "flow": None},
    "t2": {
        "id": "buy",
        "after": ["t1"],
        "work": {"role": "clerk", "instruction": "Buy the tea for ${t1.cents} cents.", "must_call": ["pay"]},
        "flow": None,
    },
    "t3": None,
}

JOBS = {
    "rounds": Job(
        "till",
        "Buy tea and milk.",
        {
            "coordinator": [
                [call("price", item="tea"), call("price", item="milk")],
                PAY_TEA,
                PAY_MILK,
                "Tea and milk are bought.",
            ]
        },
        {"caller": "ann", "conversation": "errands"},
    ),
    "map": Job(
        "till",
        "Count the drinks and the foods.",
        {
            "coordinator": plan(
                Task(id="sort", for_each="inputs.items", instruction="Is this a drink or a food?", output=KIND),
                Task(id="count", sql="SELECT kind, count(*) AS items FROM sort GROUP BY kind ORDER BY kind"),
                answer="${count}",
            ),
            "sort": {"kind": "food"},
            "sort[0]": {"kind": "drink"},
        },
        {"inputs": {"items": ["tea", "rice", "salt", "rice"]}},
    ),
    # Two items fail, and each gets a repair of its own.
    "stage": Job(
        "till",
        "Buy everything on the list.",
        {
            "repair:cost[1]": {"diagnosis": "It is misspelt.", "action": "retry", "arguments": '{"item": "milk"}'},
            "repair:cost[3]": {"diagnosis": "It is misspelt.", "action": "retry", "arguments": '{"item": "salt"}'},
            "review": accept("Everything is bought."),
        },
        {
            "inputs": {"items": ["tea", "mlik", "rice", "slat"]},
            "plan": Plan(
                tasks=[
                    Task(id="cost", tool="price", for_each="inputs.items", arguments={"item": "${item}"}),
                    Task(
                        id="buy",
                        tool="pay",
                        for_each="cost",
                        arguments={"item": "${item.item}", "cents": "${item.cents}"},
                    ),
                ]
            ),
        },
    ),
    # Five items fail, and so share one repair.
    "shared-repair": Job(
        "till",
        "Translate the list.",
        {
            "say": "FAILED: into which language?",
            "say[0]": "Tee",
            "repair:say": {"diagnosis": "No language is named.", "action": "retry", "lesson": "Use German."},
            "say@2": "Wort",
            "review": accept("The list is translated."),
        },
        {
            "inputs": {"words": ["tea", "milk", "rice", "salt", "bread", "jam"]},
            "plan": Plan(tasks=[Task(id="say", for_each="inputs.words", instruction="Translate this.")]),
        },
    ),
    "batch": Job(
        "till",
        "Refund these orders.",
        {
            "coordinator": plan(
                Task(id="refunds", tool="refund", for_each="inputs.orders", arguments={"order": "${item}"}),
                answer="${refunds}",
            )
        },
        {"inputs": {"orders": [1, 2, 3]}},
    ),
    "team": Job(
        "house",
        "Get tea ready for Ann.",
        {
            "coordinator": plan(Task(id="meal", role="kitchen", instruction="Get tea ready."), answer="${meal}"),
            "meal.coordinator": [plan(BUY, ASK_ANN), "Tea is bought, and Ann is invited."],
            "meal.buy": [PAY_TEA, "Bought tea."],
        },
    ),
    "message": Job(
        "till",
        "Buy tea, and refund order 1.",
        {"coordinator": [PAY_TEA, call("refund", order=1), call("refund", order=2), "Order 2 is refunded."]},
        message="Sorry, I meant order 2.",
    ),
    # The critic's patch asks again for the payment, and for the invitation under another id.
    "revision": Job(
        "shop",
        "Buy tea and milk, and invite Ann.",
        {
            "coordinator": [plan(BUY, ASK_ANN), "Tea is bought.", "Tea and milk are bought, and Ann is invited."],
            "buy@1": [PAY_TEA, "Bought tea."],
            "review@1": revise(
                "There is no milk.",
                BUY_BOTH,
                ASK_ANN.model_copy(update={"id": "ask_ann"}),
                evidence=["buy"],
                remove=["ask"],
            ),
            "buy@2": [PAY_TEA, PAY_MILK, "Bought both."],
            "review@2": accept("Tea and milk are bought, and Ann is invited."),
        },
        {"reflect": "always"},
    ),
    "plan-review": Job(
        "shop",
        "Buy tea and milk.",
        {
            "coordinator": [plan(BUY), "Tea is bought.", "Tea and milk are bought."],
            "buy@1": [PAY_TEA, "Bought tea."],
            "review@1": revise("There is no milk.", BUY_BOTH, evidence=["buy"]),
            "buy@2": [PAY_TEA, PAY_MILK, "Bought both."],
            "review@2": accept("Tea and milk are bought."),
        },
        {"reflect": "always", "review_plan": True},
    ),
    "kept": Job(
        "till",
        "Buy tea.",
        {"coordinator": [PAY_TEA, "Tea is bought."], "review": keep()},
        {"reflect": "always"},
    ),
    # The model has no function calling. Its patch takes a turn of its own, as it did with real models.
    "slots": Job(
        "shop",
        "Buy tea, and invite Ann.",
        {
            "plan": SLOTS,
            "buy": [PAY_TEA, "Bought tea."],
            "review@1": [
                {"verdict": "revise", "assessment": "Ann is not invited.", "answer": None},
                {
                    "evidence": ["buy"],
                    "tasks": [
                        {
                            "id": "ask",
                            "after": ["buy"],
                            "work": {"tool": "invite", "arguments": {"guest": "Ann"}},
                            "flow": None,
                        }
                    ],
                    "remove": [],
                },
            ],
            "review@2": accept("Tea is bought, and Ann is invited."),
        },
    ),
    "text-plan": Job(
        "shop",
        "Buy tea.",
        {"plan": Plan(tasks=[BUY]), "buy": [PAY_TEA, "Bought tea."], "review": accept("Tea is bought.")},
        {"review_plan": True},
    ),
    "split": Job(
        "shop",
        "Buy tea.",
        {
            "buy@1": "FAILED: what does it cost?",
            "repair:buy": {
                "diagnosis": "It lacks the price.",
                "action": "split",
                "lesson": "Use the price that was looked up.",
                "arguments": None,
                "role": None,
                "tasks": [
                    {"id": "cost", "after": [], "work": {"tool": "price", "arguments": {"item": "tea"}}, "flow": None}
                ],
            },
            "buy@2": [PAY_TEA, "Bought tea."],
            "review": accept("Tea is bought."),
        },
        {"plan": Plan(tasks=[BUY]), "caller": "ann"},
    ),
    "many-tools": Job(
        "stockroom",
        "Buy what is on shelf c.",
        {"coordinator": [call("load_tools", names=["shelf_c", "pay"]), call("shelf_c"), PAY_TEA, "Tea is bought."]},
    ),
    "files": Job(
        "till",
        "Keep the header of the stock list.",
        {"coordinator": [call("first_line", table="stock.csv"), "The header is in head.csv."]},
        {"files": [File(b"item,cents\ntea,12\n", name="stock.csv")]},
    ),
    "redaction": Job(
        "bank",
        "Invite the owner of the account. The code is blue-door.",
        {"coordinator": [call("account", name="Ann"), call("invite", guest="Ann"), "Ann is invited."]},
    ),
    "guests": Job(
        "shop",
        "Invite the guests.",
        {
            "coordinator": plan(
                Task(id="ask", tool="invite", for_each="inputs.guests", arguments={"guest": "${item}"}), answer="${ask}"
            )
        },
        {"inputs": {"guests": ["Ann", "Bo", "Cy"]}},
    ),
    # The run "fork" is forked from this one's task `buy`, with another instruction.
    "source": Job(
        "shop",
        "Buy tea, and invite Ann.",
        {"buy": [PAY_TEA, "Bought tea."], "review": accept("Tea is bought.")},
        {"plan": Plan(tasks=[BUY, ASK_ANN])},
    ),
    "fork": Job("shop", "", {"buy": [PAY_TEA, PAY_MILK, "Bought both."], "review": accept("Both are bought.")}),
}
