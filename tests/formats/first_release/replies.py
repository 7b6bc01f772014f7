"""The scripted replies of each job in stopped.db and in the recordings, from its first turn to its last."""

from planact import Plan, Task
from planact.testing import accept, call

PAY_TEA, PAY_MILK = call("pay", item="tea", cents=12), call("pay", item="milk", cents=7)
BUY = Task(id="buy", role="clerk", instruction="Buy the tea.")
BUY_BOTH = Task(id="buy", role="clerk", instruction="Buy the tea and the milk.")

SLOTS = {
    "intent": "Have tea in the house.",
    "assumptions": ["One packet will do."],
    "t1": {"id": "cost", "work": {"tool": "price", "arguments": {"item": "tea"}}, "flow": None},
    "t2": {
        "id": "buy",
        "after": ["t1"],
        "work": {"role": "clerk", "instruction": "Buy the tea for ${t1} cents.", "must_call": ["pay"]},
        "flow": None,
    },
    "t3": None,
}

planned = {"plan": SLOTS, "buy": [PAY_TEA, "Bought tea."], "review": accept("Tea is bought.")}

# The first attempt names a specialist that the team does not have.
replanned = planned | {"plan": [Plan(tasks=[Task(id="buy", role="butler", instruction="Buy the tea.")]), SLOTS]}

# The first attempt at the answer is no review at all.
reviewed = planned | {"plan": Plan(tasks=[BUY]), "review": ["Looks fine.", accept("Tea is bought.")]}

# A person denies the first plan, with a reason.
denied = {
    "plan@1": Plan(tasks=[BUY]),
    "plan@2": Plan(tasks=[BUY_BOTH]),
    "buy": [[PAY_TEA, PAY_MILK], "Bought both."],
    "review": accept("Tea and milk are bought."),
}

# The second attempt asks again for the payment that the first one made.
repaired = {
    "plan": Plan(tasks=[BUY_BOTH]),
    "buy@1": [PAY_TEA, call("price", item="cream"), "FAILED: the shop has no cream."],
    "repair:buy": {"diagnosis": "It looked for cream.", "action": "retry", "lesson": "Ask for milk."},
    "buy@2": [PAY_TEA, PAY_MILK, "Bought both."],
    "review": accept("Tea and milk are bought."),
}

# The revision asks again for the payment, and for the invitation under another id. Its patch takes a turn of its own.
revised = {
    "plan": Plan(tasks=[BUY, Task(id="ask", tool="invite", arguments={"guest": "Ann"}, after=["buy"])]),
    "buy@1": [PAY_TEA, "Bought tea."],
    "review@1": [
        {"verdict": "revise", "assessment": "There is no milk.", "answer": None},
        {
            "evidence": ["buy"],
            "tasks": [
                {"id": "buy", "work": {"role": "clerk", "instruction": "Buy the tea and the milk."}},
                {"id": "ask_ann", "after": ["buy"], "work": {"tool": "invite", "arguments": {"guest": "Ann"}}},
            ],
            "remove": ["ask"],
        },
    ],
    "buy@2": [call("price", item="milk"), PAY_TEA, PAY_MILK, "Bought both."],
    "review@2": accept("Tea and milk are bought, and Ann is invited."),
}

fanned_out = {
    "plan": Plan(tasks=[Task(id="ask", tool="invite", for_each="inputs.guests", arguments={"guest": "${item}"})]),
    "review": accept("All four are invited."),
}
