"""The examples in the manual, and a small application in which they can run offline.

The blocks of a page run in order, in one folder that has `samples/`, `scenarios/` and `myapp.py`.
- A block whose first line is a comment such as `# team.py` is saved under that name.
- A `text` block straight after an example is what it must print, where `...` stands for anything.
- In a shell block, every `--model` is the scripted endpoint, and commands that install something do nothing.
- After `<!-- not run: the reason -->`, only the flags of a shell block's `planact` commands are checked.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from support.endpoint import completion

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_BLOCK = re.compile(
    r"^(?P<skip><!-- not run: .+? -->\n+)?```(?P<language>\w*)\n(?P<code>(?s:.*?))^```\n"
    r"(?:\n```text\n(?P<output>(?s:.*?))^```\n)?",
    re.M,
)

MYAPP = """
from contextlib import nullcontext
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated

from fastapi import Header

from planact import Role, ToolContext, tool


@tool(effect="read")
def weather(city: str, context: ToolContext) -> str:
    "Today's weather."
    return f"{context.caller} sees rain through {(context.deps or {}).get('pool')}"


@tool
def remind(text: str) -> str:
    "Set a reminder."
    return "set"


def current_user(x_user: Annotated[str, Header()] = "ann"):
    return SimpleNamespace(id=7, name=x_user, is_staff=x_user == "dana")


@dataclass
class Orders:
    customer: str

    def all(self):
        return [{"order": {"ann": 1, "bob": 2}[self.customer], "cents": 5000}]

    def refund(self, order, cents, key):
        with open("refunds.txt", "a") as ledger:
            print(self.customer, order, cents, file=ledger)
        return "refunded"


def orders_of(customer):
    return nullcontext(Orders(customer))


def open_pool():
    return nullcontext("the pool")


roles = [Role("assistant", "Checks the weather and sets reminders.", tools=[weather, remind])]
"""

SHELL = """
set -eo pipefail
pip() { :; }; ollama() { :; }; source() { :; }
planact() {
    local words=() previous=
    for word; do [[ $previous == --model ]] && words+=(mock) || words+=("$word"); previous=$word; done
    python -m planact "${words[@]}" || [[ $? == 3 ]]  # a run that waits is no failure
}
python() { "$PYTHON" "$@"; }
"""


@dataclass(frozen=True)
class Example:
    language: str
    code: str
    output: str | None
    runs: bool

    @property
    def file_name(self):
        return (found := re.match(r"# ([\w/-]+\.(?:py|ya?ml))\n", self.code)) and found[1]

    def accepts(self, printed):
        pattern = ".*".join(map(re.escape, (self.output or "...").strip().split("...")))
        return re.fullmatch(pattern, printed.strip(), re.S)


def examples_of(page):
    return [
        Example(block["language"], block["code"], block["output"], not block["skip"])
        for block in _BLOCK.finditer(page.read_text("utf-8"))
        if block["language"] in ("python", "sh", "yaml")
    ]


def example_with(words):
    (code,) = [example.code for page in PAGES for example in examples_of(page) if words in example.code]
    return code


def scripted_reply(request):
    """Checks the weather, sets a reminder and looks at the data where it has those tools, and then answers."""
    calls = [("weather", {"city": "Tianjin"}), ("remind", {"text": "Umbrella!"})]
    if "Which region fell" in request.text:
        calls.append(("sql_query", {"sql": "SELECT count(*) FROM sales"}))
    if "late orders worth" in request.text:
        calls.append(("late_orders", {}))
    calls = [call for call in calls if call[0] in request.tools]
    if calls := calls[len(request.results) :]:
        return completion(calls=calls[:1])
    if "# Your item" in json.dumps(request.body["messages"]) and not request.tools:  # a map step over the samples
        row = {"topic": "delivery", "unsafe": False, "supplier": "Alder", "due": "2026-08-31"}
        row["lines"] = [{"what": "Boxes", "amount": 12.5}]
        return json.dumps({name: row[name] for name in row if f'"{name}"' in json.dumps(request.schema)})
    answer = "The reminder is set."
    return json.dumps({"verdict": "accept", "answer": answer}) if '"verdict"' in json.dumps(request.schema) else answer
