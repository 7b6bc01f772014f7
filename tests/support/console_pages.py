"""The console in headless Chromium, against one server for all the tests of a module.

`visit` also checks that no script failed, and that nothing was asked of any other server.
"""

import pytest
from playwright.async_api import expect

from planact import Budget, Plan, Redact
from support.console_shop import Shop
from support.serving import mounted, staff

PHONE = {"width": 375, "height": 700}


@pytest.fixture(scope="module")
async def server(anyio_backend):
    shop = Shop(budget=Budget(model_calls=50), redact=Redact(fields=["password"]))
    async with mounted(shop.orchestrator, console=True, approver=staff, questions=True) as client:
        shop.address = f"{client.base_url}console/"
        yield shop


@pytest.fixture
async def shop(server):
    server.expect({})
    yield server
    for run in await server.orchestrator.runs():
        await server.orchestrator.cancel(run.run_id)
        await server.orchestrator.delete(run.run_id)


@pytest.fixture
async def visit(browser, shop):
    pages, faults = [], []

    async def open_page(path="", name="dana", is_staff=True, **options):
        headers = {"X-User": name, "X-Staff": name if is_staff else ""}
        page = await browser.new_page(extra_http_headers=headers, reduced_motion="reduce", **options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda note: "Content Security Policy" in note.text and faults.append(note.text))
        page.on("request", lambda request: request.url.startswith(shop.address) or faults.append(request.url))
        pages.append(page)
        await page.goto(shop.address + path)
        return page

    yield open_page
    for page in pages:
        await page.close()
    assert faults == []


async def start(page, goal="Do the job."):
    await page.get_by_label("Goal").fill(goal)
    await page.keyboard.press("Enter")
    await page.wait_for_url("**/runs/*")
    return page.url.rpartition("/")[2]


async def given(shop, *tasks, goal="Do the job.", **options):
    """A run of these tasks, as far as it goes."""
    return (await shop.orchestrator.run(goal, plan=Plan(tasks=list(tasks)), reflect=False, **options)).run_id


def press(within, name):
    return within.locator("button, summary").get_by_text(name, exact=True).click()


def has_status(page, status):
    return expect(page.locator("#heading .badge")).to_have_text(status)
