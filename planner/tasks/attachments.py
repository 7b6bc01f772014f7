"""Which files an agent is shown at the start. It can open any other that it can see with `read_artifact`."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from weakref import WeakKeyDictionary

from planact.core.data.files import File, by_name, files_in
from planact.core.data.json import Json, as_text
from planact.core.errors import ToolError
from planact.core.llm.model import Model
from planact.core.llm.prompt_layout import Prompt
from planact.planner import references
from planact.planner.graph import Graph
from planact.planner.nodes import Item, Node, TaskState
from planact.planner.plan import Task
from planact.planner.tasks.assignment import inputs_split_up
from planact.roles.tools.file_text import as_attached, has_text, note_notice, with_notice
from planact.roles.tools.tool import Tool
from planact.roles.work_context import Failure, WorkContext

MOST_UNNAMED = 10  # more are a collection to work through, and are only listed
_MOST_LISTED = 50
_TO_OPEN = "Files that you can open or give to a tool, by name"

_named_of_given: WeakKeyDictionary[Graph, dict[str, list[File]]] = WeakKeyDictionary()


async def attach_for_task(
    page: Prompt, unit: WorkContext, graph: Graph, node: TaskState, model: Model, tools: Iterable[Tool]
) -> None:
    if not (visible := unit.view.files()):
        return
    files = [*files_in(graph.lookup(node)(references.ITEM)), *shared_files(unit, graph, node)]
    if not model.sees_images:
        # Only an image of the user's, which no tool can look at either, is worth the error that sending it gives.
        helped = any(tool.parameters.takes_files for tool in tools)
        theirs = set() if helped else {file.sha256 for file in unit.view.given_files.values()}
        files = [file for file in files if not file.is_image or file.sha256 in theirs]
    await _attach(page, unit, files)
    page.text(_TO_OPEN, listed(visible))


def shared_files(unit: WorkContext, graph: Graph, node: TaskState) -> list[File]:
    """Those that a task is shown besides the files in its own item."""
    if not ((visible := unit.view.files()) or unit.journal.with_files):  # a folder that a tool listed is not visible
        return []
    own = list(files_in(graph.lookup(node)(references.ITEM)))
    named = [file for file in _mentioned(node.task, graph, node, visible) if file not in own]
    return named if named or own else _implied(graph, node, unit.view.given_files)


def files_shown(graph: Graph) -> set[File]:
    """Those in the items of the agents and map steps that succeeded, or else in the results that they waited for."""
    shown: set[File] = set()
    for state in graph.with_items():
        if state.status == "succeeded" and state.items is None and not (state.task.tool or state.task.sql):
            given = state.value if isinstance(state, Item) else [other.output for other in graph.before(state)]
            shown.update(files_in(given))
    return shown


async def attach_for_coordinator(
    page: Prompt, unit: WorkContext, model: Model, *, others_may_see: bool, previewed: Collection[str]
) -> None:
    """An image that it cannot see is only named, if a tool or another model might.

    `previewed` has the digests of the files whose tables the page shows already.
    """
    files = [file for file in _few(unit.view.given_files.values()) if not file.problem and file.sha256 not in previewed]
    await _attach(page, unit, [file for file in files if model.sees_images or not (others_may_see and file.is_image)])
    page.text(_TO_OPEN, listed(unit.view.files()))
    page.text("Files in a plan", "A task is shown those that its instruction names, or its own item of a for_each.")


async def _attach(page: Prompt, unit: WorkContext, files: Iterable[File]) -> None:
    """Images and PDFs go to the model as they are, and text as data. Namesakes are numbered, so that each is shown.

    The agent is told of a file that cannot be read, since a tool may still read it.
    """
    texts = {}
    for name, file in by_name(files).items():
        if not (file.is_image or file.is_pdf or has_text(file)):
            continue
        try:
            file = await unit.journal.read_file(file)
        except ToolError as error:
            raise Failure(str(error), final=True) from None
        try:
            if file.is_image or file.is_pdf:
                page.files.append(file)
            else:
                texts[name] = with_notice(document := await as_attached(file))
                note_notice(unit.journal, unit.scope, name, document)
        except ToolError as error:
            texts[name] = f"({error})"
    page.data("Attached files", texts)


def listed(names: Collection[str]) -> str:
    more = f", and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(islice(names, _MOST_LISTED)) + more


def _few(files: Iterable[File]) -> list[File]:
    """All of them, or none if they are too many to attach unasked."""
    some = list(islice(files, MOST_UNNAMED + 1))
    return some if len(some) <= MOST_UNNAMED else []


def _mentioned(task: Task, graph: Graph, node: TaskState, visible: Mapping[str, File]) -> list[File]:
    """By name or by reference, in the task's instruction."""
    text = task.instruction
    # Each item of a fan-out over a folder asks this of the same instruction and the same files.
    known = _named_of_given.setdefault(graph, {}) if visible is graph.brief.files else {}
    if text not in known:
        known[text] = [
            file
            for name, file in visible.items()
            if name in text and re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)", text, re.ASCII)
        ]
    files = [*known[text]]
    for path in references.paths_in(text):
        with suppress(references.Unresolved, LookupError):
            if task is node.task or references.root(path) == references.INPUTS:
                files += files_in(references.follow(path, graph.lookup(node)))
    return files


def _implied(graph: Graph, node: TaskState, given: Mapping[str, File]) -> list[File]:
    """For a task that names no file: those in the results that it waits for, or else the user's."""
    source = references.root((node.parent and node.parent.task.for_each) or "")
    before = graph.before(node)
    if results := _few(file for other in before if other.task.id != source for file in files_in(other.output)):
        return results
    # Once the plan hands any of the user's files to a task, or another agent has gone first, this one needs none.
    if not given or any(other.task.role and not other.task.tool for other in before):
        return []
    for task in graph.adopted.tasks:
        if not task.tool and (_goes_through_files(task, graph, node) or _mentioned(task, graph, node, given)):
            return []
    return _few(file for file in given.values() if not (node.parent and _holds_the_items(file, graph, node.parent)))


def _holds_the_items(file: File, graph: Graph, fan_out: Node) -> bool:
    """Each item has its own row of such a file. Showing them all the whole would cost its square."""
    tables = {name: table["rows"] for name, table in graph.brief.tables.items() if table["sha256"] == file.sha256}
    split_up = inputs_split_up(graph, fan_out) if tables else set()
    lists = [graph.brief.inputs.get(name) for name in split_up]
    return not split_up.isdisjoint(tables) or any(_is_copy(rows, own) for rows in lists for own in tables.values())


def _is_copy(rows: Json, table: Json) -> bool:
    """Whether the caller has read the file itself, and given its rows as an input too."""
    if not (isinstance(rows, list) and isinstance(table, list) and len(rows) == len(table) > 0):
        return False
    cells = set(map(as_text, table[0].values() if isinstance(table[0], dict) else ()))
    own = [as_text(cell) for cell in (rows[0].values() if isinstance(rows[0], dict) else rows[:1])]
    return sum(cell in cells for cell in own) > len(own) / 2


def _goes_through_files(task: Task, graph: Graph, node: TaskState) -> bool:
    with suppress(references.Unresolved):
        if task.for_each and references.root(task.for_each) == references.INPUTS:
            return any(files_in(references.follow(task.for_each, graph.lookup(node))))
    return False
