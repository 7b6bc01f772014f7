"""The program that bubblewrap runs: a job as JSON on stdin, its outcome as JSON on stdout.

It runs beside the model's code, so nothing that it says is trusted. It imports nothing from planact.
"""

import ast
import base64
import io
import json
import linecache
import resource
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

_NAME = "main.py"


class _Printed(io.StringIO):
    room = 0

    def write(self, text: str) -> int:
        self.room -= len(text)
        if self.room < 0:
            raise SystemExit
        return super().write(text)


def _plain(value: Any) -> Any:
    for method in ("tolist", "to_dict", "isoformat"):  # numpy, pandas, dates
        if hasattr(value, method):
            return getattr(value, method)()
    return list(value) if isinstance(value, set | frozenset) else str(value)


def _evaluate(code: str, variables: dict[str, Any]) -> Any:
    linecache.cache[_NAME] = (len(code), None, code.splitlines(keepends=True), _NAME)
    program = ast.parse(code, _NAME)
    last = program.body.pop() if program.body and isinstance(program.body[-1], ast.Expr) else None
    exec(compile(program, _NAME, "exec"), variables)
    return eval(compile(ast.Expression(last.value), _NAME, "eval"), variables) if isinstance(last, ast.Expr) else None


def _traceback(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == _NAME]
    return "".join([*traceback.format_list(frames[-5:]), *traceback.format_exception_only(error)]).strip()


def _written(folder: Path, given: dict[str, str]) -> dict[str, str]:
    """The files that are new or changed, but for hidden ones."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    shown = (path for path in paths if not any(part.startswith(".") for part in path.parts))
    found = {"_".join(path.parts): base64.b64encode((folder / path).read_bytes()).decode() for path in shown}
    return {name: data for name, data in found.items() if data != given.get(name)}


def main() -> None:
    job = json.load(sys.stdin)
    sys.path += job["packages"]
    for name, most in job["limits"].items():
        resource.setrlimit(getattr(resource, name), (most, most))
    folder = Path.cwd()
    for name, data in job["files"].items():
        Path(name).write_bytes(base64.b64decode(data))
    threading.Timer.start = lambda self: None  # type: ignore[method-assign]  # matplotlib starts one as it loads
    channel, printed = sys.stdout, _Printed()
    printed.room = job["max_printed"]
    sys.stdout = sys.stderr = printed
    outcome: dict[str, Any] = {}
    try:
        value = _evaluate(job["code"], {"__name__": "__main__", **job["variables"]})
        outcome["result"] = json.loads(json.dumps(value, default=_plain))
        outcome["files"] = _written(folder, job["files"])
    except MemoryError:
        outcome["limit"] = "memory"
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code:
            outcome["error"] = _traceback(error)
    if printed.room < 0:
        outcome = {"limit": "printed"}
    json.dump(outcome | {"printed": printed.getvalue()}, channel, separators=(",", ":"))


if __name__ == "__main__":
    main()
