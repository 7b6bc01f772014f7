"""`result.table()`: the answer, or a task's result, as a Table."""

from collections.abc import Iterable
from dataclasses import dataclass

from planact.core.data.files import File
from planact.core.data.json import Json, JsonObject
from planact.core.errors import ConfigError, NotFoundError, ToolError, unknown
from planact.core.tables.table import Table
from planact.core.tables.types import types_of_schema
from planact.planner import references
from planact.planner.graph import Graph
from planact.planner.nodes import TaskState
from planact.planner.results import is_tabular, records_of
from planact.reflection.rows.findings import table_of


@dataclass(frozen=True)
class ResultTables:
    graph: Graph
    answer: Json
    answer_schema: JsonObject | None
    is_by_reference: bool
    """Whether the answer is the plan's own `answer`, or what its last tasks gave, and not a model's words."""

    def table(self, task: str | None, files: Iterable[File]) -> Table:
        try:
            return self._of_answer(files) if task is None else self._of_task(task, files)
        except (ToolError, ValueError) as error:
            raise ConfigError(f"That result cannot be a table: {str(error).rstrip('.')}.") from None

    def _of_task(self, name: str, files: Iterable[File]) -> Table:
        states = (state for state in self.graph.at_any_depth() if state.name == name)
        if (state := self.graph.find(name) or next(states, None)) is None:
            raise NotFoundError(unknown("task", name, self.graph.nodes))
        if state.items is None and state.status != "succeeded":
            raise NotFoundError(f"Task {name!r} has no result: {state.error or f'it is {state.status}'}")
        return table_of(state, records_of(state, files))

    def _of_answer(self, files: Iterable[File]) -> Table:
        """An answer in words stands for the one table that it shows, or that the run ended with."""
        graph, answer = self.graph, self.graph.adopted.answer
        paths = list(dict.fromkeys(path.strip() for path in references.paths_in(answer)))
        shown: list[TaskState] = [graph.nodes[path] for path in paths if path in graph.nodes]
        is_structured = isinstance(self.answer, list | dict)
        is_one_reference = len(paths) == 1 and references.bare(str(answer)) == paths[0]
        if not paths:
            shown = list(graph.last())
        is_one_task = self.is_by_reference and len(shown) == 1 and (is_one_reference or not paths)
        if is_one_task and (_has_table(shown[0]) or (shown[0].status == "succeeded" and is_structured)):
            return table_of(shown[0], records_of(shown[0], files))
        if is_structured and (paths or not self.is_by_reference):
            types = types_of_schema(self.answer_schema)
            if is_one_reference and self.is_by_reference and graph.nodes:
                types = graph.types_at(paths[0], next(iter(graph.nodes.values())))
            return Table.from_json(self.answer, types, files)
        if len(tables := [state for state in shown if _has_table(state)]) == 1:
            return table_of(tables[0], records_of(tables[0], files))
        names = [node.id for node in graph.nodes.values() if _has_table(node)]
        cure = f" Name one of these tasks: {', '.join(names[:12])}." if names else ""
        raise NotFoundError(f"The run's answer is no table.{cure}")


def graph_of(result: object) -> Graph:
    """That of a Result, for the command, which lays out the table of `--each` in its own way."""
    tables: ResultTables = vars(result)["_tables"]
    return tables.graph


def _has_table(state: TaskState) -> bool:
    return state.items is not None or (state.status == "succeeded" and is_tabular(state))
