"""The console on a wide run, in headless Chromium against `planact ui` on loopback.

The run is a fan-out of scripted model calls that take 50 ms each, 16 at once, and one in a hundred fails. An event's
delay goes from the time in an item's result step to the first frame that counts that item. Opening is timed against
a server that was just started, so that nothing is cached.
"""

import argparse
import asyncio
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from bisect import bisect_left
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

from playwright.async_api import async_playwright, expect

from benchmarks.report import machine, table
from planact import Orchestrator, Task, tool
from planact.core.journal.steps import Kind
from planact.stores import open_store
from planact.testing import FunctionModel, keep, plan

_SHAPE = {"type": "object", "properties": {"name": {"type": "string"}, "score": {"type": "integer"}}}
_WATCH = """() => {
    window.frames_seen = [];
    window.longest = 0;
    new PerformanceObserver((list) => list.getEntries().forEach((task) => longest = Math.max(longest, task.duration)))
        .observe({type: "longtask"});
    new MutationObserver(() => {
        const count = document.querySelector("#graph-rows")?.textContent.match(/([\\d,]+) \\/ /)?.[1];
        if (count) requestAnimationFrame(() => frames_seen.push([+count.replaceAll(",", ""), Date.now() / 1000]));
    }).observe(document.body, {subtree: true, childList: true, characterData: true});
}"""


@tool(effect="read")
def numbers(count: int) -> list[int]:
    """The first whole numbers.

    Args:
        count: How many.
    """
    return list(range(count))


async def respond(request):
    await asyncio.sleep(0.05)
    if request.role == "coordinator":
        count = int(os.environ["ITEMS"])
        listing = Task(id="numbers", tool="numbers", arguments={"count": count})
        rows = Task(id="rows", for_each="numbers", instruction="Rate ${item}.", output=_SHAPE, tolerate=count)
        return plan(listing, rows, Task(id="top", sql="SELECT * FROM rows LIMIT 5", after=["rows"]), answer="${top}")
    if request.role == "critic":
        return {"action": "give_up", "diagnosis": "They cannot be rated."} if request.task else keep()
    number = int(re.search(r"\d+", request.task)[0])
    return (
        "FAILED: It cannot be rated." if number % 100 == 99 else {"name": f"item {number}", "score": number * 7 % 997}
    )


orchestrator = Orchestrator(FunctionModel(respond), tools=[numbers])


@contextmanager
def console(db, items):
    command = [sys.executable, "-m", "planact", "ui", "-r", "benchmarks.console:orchestrator", "--no-open"]
    environment = os.environ | {"ITEMS": str(items), "PLANACT_TOKEN": ""}
    with subprocess.Popen([*command, "--db", db, "--port", "0"], env=environment, stderr=subprocess.PIPE) as server:
        try:
            yield re.search(r"http://\S+", server.stderr.readline().decode())[0]
        finally:
            server.terminate()


async def timed(action, then):
    began = time.perf_counter()
    await action
    await then
    return 1000 * (time.perf_counter() - began)


async def use_the_table(page):
    """The milliseconds that each of a few actions takes to show."""

    def until(selector):
        return page.wait_for_function("selector => document.querySelector(selector)", arg=selector)

    return [
        await timed(page.locator("#graph-rows").dispatch_event("click"), until(".items")),
        await timed(page.locator("th a", has_text="item").dispatch_event("click"), until("th a[href*='sort=-item']")),
        await timed(page.get_by_text("Next", exact=True).dispatch_event("click"), until(".pages a[href*='page=2']")),
        await timed(page.fill("[name=find]", "item 12"), until("a[download][href*='find=item']")),
        await timed(page.locator("#close").dispatch_event("click"), until("#page:not(:has(#panel))")),
    ]


async def delays(db, run_id, frames):
    async with open_store(db) as store:
        steps = await store.steps_of_kind((await store.record(run_id)).number, [Kind.RESULT])
    ended = sorted(step.at for step in steps if step.key.startswith("task/rows["))
    counts = [count for count, _ in frames]
    return [1000 * (frames[bisect_left(counts, number)][1] - at) for number, at in enumerate(ended, 1)]


async def measure(db, items):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = await browser.new_page(viewport={"width": 1440, "height": 900}, reduced_motion="reduce")
        with console(db, items) as address:
            await page.goto(address)
            await page.fill("[name=text]", "Rate them all.")
            await page.keyboard.press("Enter")
            await page.wait_for_url("**/runs/*")
            await page.evaluate(_WATCH)
            await page.wait_for_function("n => frames_seen.at(-1)?.[0] >= n", arg=items / 2, polling=200, timeout=0)
            while_running = await use_the_table(page)
            await page.wait_for_function(
                "() => document.querySelector('[aria-label=Follow-up]')", polling=500, timeout=0
            )
            run_id = page.url.rpartition("/")[2]
            late, longest = await delays(db, run_id, await page.evaluate("frames_seen")), await page.evaluate("longest")
        with console(db, items) as address:
            of_run = address.replace("?token=", f"runs/{run_id}?token=")
            opening = await timed(page.goto(of_run), expect(page.locator("#answer")).to_be_visible())
            afterwards = await use_the_table(page)
        await browser.close()
    return [
        ["opening the finished run", opening, 2_000],
        ["an event on screen, median", median(late), 300],
        ["an event on screen, 95th percentile", quantiles(late, n=20)[-1], 300],
        ["an event on screen, slowest", max(late), None],
        ["opening, sorting, paging and filtering the table while it runs, slowest", max(while_running), None],
        ["the same afterwards, slowest", max(afterwards), None],
        ["the longest task on the page's main thread, if above 50 ms", longest, None],
    ]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.console", description=__doc__)
    parser.add_argument("--items", type=int, default=10_000, help="at least 600")
    items = parser.parse_args().items
    with tempfile.TemporaryDirectory() as folder:
        print(machine(Path(folder)), end="\n\n")
        rows = asyncio.run(measure(f"{folder}/runs.db", items))
    print(table([f"{items:,} items", "ms", "target"], [[name, round(ms), most] for name, ms, most in rows]))


if __name__ == "__main__":
    main()
