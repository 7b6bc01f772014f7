"""Rules of the source's structure that import-linter and ruff cannot see."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[2]


def name_of(path):
    parts = [part for part in path.relative_to(ROOT).with_suffix("").parts if part not in ("orchestrator", "__init__")]
    return ".".join(["planact", *parts, *(["orchestrator"] if path.stem == "orchestrator" else [])])


MODULES = {
    name_of(path): list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    for folder in ("orchestrator", "reflection", "planner", "roles", "core")
    for path in (ROOT / folder).rglob("*.py")
}


def imports(module):
    """By the name that each is given, also inside functions and for type checkers."""
    return {
        alias.name: inner if (inner := f"{node.module}.{alias.name}") in MODULES else node.module
        for node in MODULES[module]
        if isinstance(node, ast.ImportFrom) and node.module in MODULES
        for alias in node.names
    }


def classes(module):
    return {node.name: node for node in MODULES[module] if isinstance(node, ast.ClassDef)}


def private_methods(node):
    return {part.name for part in node.body if re.match(r"_[a-z]", getattr(part, "name", ""))}


def test_no_files_import_each_other_in_a_circle():
    order = list(TopologicalSorter({module: imports(module).values() for module in MODULES}).static_order())
    assert order.index("planact.core.errors") < order.index("planact.api.orchestrator")


def test_only_the_stores_write_sql_on_runs_and_steps():
    writers = {
        module.split(".")[1]
        for module, nodes in MODULES.items()
        for node in nodes
        if isinstance(node, ast.Constant) and re.search(r"(FROM|JOIN|INTO|UPDATE) (runs|steps)\b", str(node.value))
    }
    assert writers == {"stores", "migrations"}


def test_the_stages_of_a_run_that_others_override_are_public():
    hidden = private_methods(classes("planact.engine.run.active_run")["ActiveRun"])
    overridden = {
        node.name: private_methods(node) & hidden
        for module in MODULES
        for node in classes(module).values()
        if "ActiveRun" in map(ast.unparse, node.bases)
    }
    assert overridden and not any(overridden.values())
