import shutil
import socket
import sys

import pytest

from planact import File, Plan, PlanactError, Task
from planact.roles import analyst, coder
from support.specialists import tools_of

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="install bubblewrap")


@pytest.fixture(params=["monty", pytest.param("bubblewrap", marks=needs_bubblewrap)])
def sandbox(request):
    return request.param


async def test_a_program_gives_its_last_expression_and_what_it_printed(sandbox):
    code = "import datetime, statistics\nprint('均值')\nx = statistics.mean([1, 2])\n[x, datetime.date(2026, 1, 2)]"
    async with tools_of(coder(sandbox=sandbox)) as tools:
        assert await tools.call("run_python", code=code) == {"result": [1.5, "2026-01-02"], "printed": "均值\n"}
        assert "NameError" in await tools.error("run_python", code="x")


async def test_a_mistake_comes_back_with_its_line(sandbox):
    async with tools_of(coder(sandbox=sandbox)) as tools:
        error = await tools.error("run_python", code="print('so far')\n1 / 0")
        assert "SyntaxError" in await tools.error("run_python", code="def (")
    assert all(part in error for part in ("line 2", "ZeroDivisionError", "so far"))


async def test_data_reaches_the_code_as_artifacts(sandbox, tmp_path):
    (path := tmp_path / "numbers.csv").write_text("n\n" + "\n".join(map(str, range(5000))))
    add = {"code": "sum(n for [n] in artifacts['output:all']['rows'])", "artifacts": ["output:all"], "save_as": "sum"}
    halve = {"code": "artifacts['sum'] / 2", "artifacts": ["sum"]}
    plan = Plan(
        tasks=[
            Task(id="all", tool="sql_query", arguments={"sql": "SELECT n FROM numbers"}),
            Task(id="add", tool="run_python", arguments=add, after=["all"]),
            Task(id="halve", tool="run_python", arguments=halve, after=["add"]),
        ]
    )
    async with tools_of(analyst(path), coder(sandbox=sandbox)) as tools:
        result = await tools.orchestrator.run("Add up.", plan=plan, reflect=False)
    assert result.output == {"result": sum(range(5000)) / 2}


async def test_an_endless_program_is_stopped(sandbox):
    async with tools_of(coder(sandbox=sandbox, timeout=0.3)) as tools:
        for code in ("while True:\n    try: pass\n    except BaseException: pass", "import time\ntime.sleep(600)"):
            assert "stopped after 0.3 s" in await tools.error("run_python", code=code)


async def test_memory_and_output_are_limited_and_the_next_program_still_runs(sandbox):
    async with tools_of(coder(sandbox=sandbox, memory_mb=100, timeout=60)) as tools:
        assert "limit of 100 MB" in await tools.error(
            "run_python", code="len(['x' * 10**7 + str(n) for n in range(30)])"
        )
        assert "Print less" in await tools.error("run_python", code="while True: print('x' * 1000)")
        assert "Return less" in await tools.error("run_python", code="a = ['x' * 10**6]\n[a] * 11")
        assert await tools.call("run_python", code="6 * 7") == {"result": 42}


async def test_a_value_that_is_endless_as_json_does_not_hang_the_host():
    async with tools_of(coder()) as tools:
        code = "a = ['x' * 1000]\nfor _ in range(50): a = [a, a]\na"
        assert "Return less" in await tools.error("run_python", code=code)


async def test_files_the_environment_and_the_network_are_out_of_reach(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "hunter2")
    (secret := tmp_path / "secret.txt").write_text("hunter2")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with tools_of(coder(sandbox=sandbox)) as tools:
            for code in (
                f"open({str(secret)!r}).read()",
                f"open({str(tmp_path / 'new.txt')!r}, 'w').write('x')",
                "import os\nos.environ['SHOP_PASSWORD']",
                f"import socket\nsocket.create_connection({listener.getsockname()!r}, 2)",
            ):
                assert "hunter2" not in await tools.error("run_python", code=code)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert list(tmp_path.iterdir()) == [secret]


@needs_bubblewrap
async def test_bubblewrap_runs_real_python_but_cannot_fork_or_fill_a_disk():
    async with tools_of(coder(sandbox="bubblewrap")) as tools:
        code = "import heapq\ndef some(): yield from (3, 1, 2)\nheapq.nsmallest(2, some())"
        assert await tools.call("run_python", code=code) == {"result": [1, 2]}
        assert "PermissionError" in await tools.error("run_python", code="import os\nos.fork()")
        assert "Read-only" in await tools.error("run_python", code="open('/scratch', 'w')")


async def test_a_text_file_reaches_the_code_in_either_sandbox(sandbox):
    code = "open('a.txt').read()" if sandbox == "bubblewrap" else "artifacts['a.txt']"
    async with tools_of(coder(sandbox=sandbox)) as tools:
        files = [File("西".encode(), "a.txt")]
        task = await tools.attempt("run_python", {"code": code, "artifacts": ["a.txt"]}, files=files)
    assert task.output == {"result": "西"}


@needs_bubblewrap
async def test_bubblewrap_returns_the_files_that_a_program_writes():
    flip = "open('flipped.bin', 'wb').write(open('a.bin', 'rb').read()[::-1])"
    plot = "import matplotlib.pyplot as plt\nplt.plot(list(open('flipped.bin', 'rb').read()))\nplt.savefig('b.png')"
    plan = Plan(
        tasks=[
            Task(id="flip", tool="run_python", arguments={"code": flip, "artifacts": ["a.bin"]}),
            Task(id="plot", tool="run_python", arguments={"code": plot, "artifacts": ["output:flip"]}, after=["flip"]),
        ]
    )
    async with tools_of(coder(sandbox="bubblewrap", timeout=60)) as tools:
        result = await tools.orchestrator.run("Flip.", plan=plan, reflect=False, files=[File(b"\x00\xff", "a.bin")])
        assert result.status == "succeeded", result.reason
        assert [file.name for task in result.tasks.values() for file in task.output["files"]] == [
            "flipped.bin",
            "b.png",
        ]
        assert (result.files["flipped.bin"].data, result.files["b.png"].media_type) == (b"\xff\x00", "image/png")
        assert "No space" in await tools.error(
            "run_python", code="with open('a', 'wb') as f:\n  while f.write(bytes(10**7)): pass"
        )


def test_no_sandbox_means_a_refusal(monkeypatch, tmp_path):
    with pytest.raises(PlanactError, match="never runs code without a sandbox"):
        coder(sandbox=None)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(PlanactError, match="install the bubblewrap package"):
        coder(sandbox="bubblewrap")
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    with pytest.raises(PlanactError, match=r"pip install '\.\[code\]'"):
        coder()
