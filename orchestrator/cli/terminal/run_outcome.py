"""Telling the user how a run ended, and what to type next."""

import json
from collections import defaultdict
from collections.abc import Sequence

from planact.cli.common import Exit, database
from planact.cli.terminal.streams import emit, print_json, say
from planact.core.data.json import JsonObject, dumps, jsonable
from planact.core.journal.status import Status
from planact.core.terminal_text import inert
from planact.engine.events.event import clip
from planact.engine.run.result import Request, Result, result_record
from planact.views import commands, formatting
from planact.views.beside_answer import NOTHING_CHANGED, change_lines, doubt_lines

_LONGEST_ITEM = 200


def report(result: Result, db: str, *, as_json: bool, flags: Sequence[str] = ()) -> Exit:
    if as_json:
        print_json(result_record(result))
    elif result.status not in (Status.WAITING, Status.INTERRUPTED):  # those have no answer yet, only work in progress
        _print_answer(result.output)
    say("\n".join([headline(result), *_beside_answer(result), *next_steps(result, db, flags)]))
    if result.status.resumable:
        return Exit.RESUMABLE
    return Exit.SUCCEEDED if result.status is Status.SUCCEEDED else Exit.DID_NOT


def _print_answer(output: object) -> None:
    if isinstance(output, str):
        emit(inert(output) + "\n")
    elif output is not None:
        print_json(jsonable(output))


def _beside_answer(result: Result) -> list[str]:
    """A run that can go on has not changed all that it will, so nothing is said of it unless it has written."""
    changes = [f"Changed: {line}" for line in change_lines(result.effects)]
    nothing = [] if result.status.resumable else [NOTHING_CHANGED]
    steps = (task.id for task in (result.plan.tasks if result.plan else ()) if task.for_each)
    audits = [f"Audit of {name}: {found}" for name in steps if (found := result.tasks[name].agreement)]
    return [*audits, *(f"Doubt: {line}" for line in doubt_lines(result.doubts)), *(changes or nothing)]


def headline(result: Result) -> str:
    usage = result.usage
    tokens = f"{'about ' if usage.estimated else ''}{usage.total_tokens:,} tokens"
    calls = formatting.plural(usage.model_calls, "model call")
    reused = f"{formatting.plural(result.reused, 'answer')} reused" if result.reused else ""
    spent = ", ".join(filter(None, [calls, tokens, formatting.dollars(usage.usd), reused]))
    reason = "" if result.status is Status.SUCCEEDED else f" {result.reason}"
    return f"Run {result.run_id}: {result.status.replace('_', ' ')} ({spent}).{reason}"


def next_steps(result: Result, db: str, flags: Sequence[str] = ()) -> list[str]:
    """`flags` are those that the run does not remember, and that a resume therefore needs again."""
    lines = []
    if result.files:
        names = ", ".join(list(result.files)[:5]) + ", …" * (len(result.files) > 5)
        lines.append(f"To save its files ({names}): {command('files', result.run_id, db, '-o', '.')}")
    for name, requests in in_batches(result.pending).items():
        lines += ["", describe(requests)]
        lines += [f"  {c}" for c in commands.decision_commands(result.run_id, db_to_name(db), name, requests[0].kind)]
        lines += ["  Add --leave-out ITEM for each call that is to keep waiting."] * (len(requests) > 1)
        if all(request.can_allow for request in requests):
            lines.append("  Add --always to allow such calls for the rest of the run.")
    if result.status.resumable:
        resume = command("resume", result.run_id, db, *flags)
        lines.append(" ".join(["Then:" if result.pending else "To carry on:", resume, *commands.resume_flags(result)]))
    elif result.status in (Status.PARTIAL, Status.FAILED):
        lines.append(f"To see why: {command('show', result.run_id, db)}")
    return lines


def in_batches(pending: Sequence[Request]) -> dict[str, list[Request]]:
    """By the id that decides them."""
    found = defaultdict(list)
    for request in pending:
        found[request.batch or request.id].append(request)
    return found


def describe(requests: Sequence[Request]) -> str:
    """One request, or a batch. Each call of a batch is shown, since approving it allows them all."""
    request = requests[0]
    if len(requests) > 1:
        calls = []
        for each in requests:
            remark = "" if each.message == f"Allow this call of {each.tool}?" else f" {_hanging(each.message)}"
            calls.append(f"  {each.task}: {each.tool}({dumps(each.arguments)}){remark}{_quoted(each)}")
        return "\n".join([*calls, f"Allow these {len(requests):,} calls?"])
    asker = f"Task {request.task}" if request.task else "The coordinator"
    if request.kind == "plan":
        return f"{request.message}\n{json.dumps(request.arguments, indent=2, ensure_ascii=False)}"
    if request.kind == "sample":
        rows = map(_sampled_row, (request.arguments or {})["rows"])
        return "\n".join([f"A sample of task {request.task}:", *rows, request.message])
    if request.kind == "question":
        return f"{asker} asks: {_hanging(request.message)}"
    return f"{asker}: {request.tool}({dumps(request.arguments)})\n{request.message}{_quoted(request)}"


def _sampled_row(row: JsonObject) -> str:
    result = f"failed: {clip(row['error'], _LONGEST_ITEM)}" if "error" in row else dumps(row["result"])
    doubts = (
        f"  (not found in the item: {', '.join(filter(None, row['doubts'])) or 'the result'})"
        if "doubts" in row
        else ""
    )
    return f"  row {row['index']}: {clip(row['item'], _LONGEST_ITEM)}\n    -> {result}{doubts}"


def _quoted(request: Request) -> str:
    return f"\n    Taken from that text: {', '.join(request.quoted)}." if request.quoted else ""


def _hanging(text: str) -> str:
    """Later lines are marked, so that a model's question cannot pose as the commands that are offered under it."""
    return text.replace("\n", "\n| ")


def command(verb: str, run_id: str, db: str, *arguments: str) -> str:
    return commands.command(verb, run_id, db_to_name(db), *arguments)


def db_to_name(db: str) -> str | None:
    """None if a command finds it by itself."""
    return None if db == database(None) else db
