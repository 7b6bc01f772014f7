"""The parts that the prompts of the coordinator, the specialists and the critic share."""

from itertools import islice

from planact.core.data.json import Json, JsonObject, dumps
from planact.core.data.tables import is_table
from planact.core.journal import keys
from planact.core.journal.steps import Kind, Steps
from planact.core.llm.prompt_layout import Prompt
from planact.core.llm.tokens import fits, leading
from planact.core.tables.preview import TOKENS, preview
from planact.core.tables.records import Records
from planact.planner.brief import Brief
from planact.planner.plan import Plan
from planact.planner.team import Roster

_MEMORIES = {
    "preference": "The user's standing preferences, to honour unless the goal says otherwise",
    "turn": "Earlier in this conversation, oldest first",
    "fact": "Remembered facts, which may be out of date or beside the point",
    "lesson": "Lessons from similar goals",
    "plan": "Plans that succeeded on similar goals",
}
_WHOLE_TOKENS = 1000
_LEAST_TOKENS = 200
_MOST_ATTACHED = 12
_FOR_PLANNING = ("lesson", "plan")


def team_section(roster: Roster) -> str:
    return f"# The team\n{roster.description}"


def goal_page(goal: str, inputs: JsonObject, *, as_said: bool = False) -> Prompt:
    """Whoever has the whole job gets the goal `as_said`, like any user's message. A small model imitates headings."""
    page = Prompt(goal) if as_said else Prompt().text("Goal", goal)
    return page.data("Inputs", {f"input:{name}": value for name, value in inputs.items()})


def coordinators_inputs(brief: Brief) -> tuple[JsonObject, set[str]]:
    """With a preview in place of each large table, and the digests of the files that are too large to attach as well.

    The coordinator only plans what happens to the rows, so its request does not grow with them.
    """
    shown, previewed = dict(brief.inputs), set[str]()
    for name, value in brief.inputs.items():
        rows = value["rows"] if is_table(value) else value
        if isinstance(rows, list) and not _is_small(rows):
            shown[name] = _previewed(name, Records.of(value, brief.input_types.get(name)))
    files = {file.sha256: file for file in brief.files.values()}
    for name, table in islice(brief.tables.items(), _MOST_ATTACHED):
        file, tokens = files.get(table["sha256"]), max(TOKENS // len(brief.tables), _LEAST_TOKENS)
        shown[name] = {
            "file": file and file.name,
            **_previewed(name, Records.of(table["rows"], table["types"]), tokens),
        }
        if notes := leading(table["notes"], _LEAST_TOKENS):
            shown[name]["notes"] = notes
        if not _is_small(table["rows"]):
            previewed.add(table["sha256"])
        else:
            del shown[name]["first rows"]
    if others := list(brief.tables)[_MOST_ATTACHED:]:
        shown["(more tables in the files)"] = leading(others, _LEAST_TOKENS)
    return shown, previewed


def _is_small(rows: Json) -> bool:
    return len(rows) <= _WHOLE_TOKENS and fits(dumps(rows), _WHOLE_TOKENS)


def _previewed(name: str, records: Records, tokens: int = TOKENS) -> JsonObject:
    return {"table": f"inputs.{name}, for for_each or sql", **preview(records, tokens)}


def add_assumptions(page: Prompt, plan: Plan) -> Prompt:
    return page.text("The planner assumed", "\n".join(f"- {line}" for line in plan.assumptions))


def remind(page: Prompt, steps: Steps, *, planning: bool = False) -> Prompt:
    """Add the memories that the run recalled. They come from its journal, so a resume or a replay sees the same."""
    if step := steps.find(Kind.RECALL, keys.RECALL):
        for kind, title in _MEMORIES.items():
            if planning or kind not in _FOR_PLANNING:
                contents = [entry["content"] for entry in step.data["memories"] if entry["kind"] == kind]
                page.data(title, {f"{kind} {number}": content for number, content in enumerate(contents, 1)})
    return page
