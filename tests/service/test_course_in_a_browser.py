"""Withdrawn, revised and denied work shows as what it is, in the console and in the report."""

import re

from playwright.async_api import expect

from planact import Plan
from planact.testing import call, plan
from support.browser import anyio_backend, browser
from support.console_pages import given, has_status, server, shop, start, visit
from support.console_shop import each
from support.jobs import direct, work

__all__ = ["anyio_backend", "browser", "server", "shop", "visit"]


async def report_of(shop, browser, run_id):
    page = await browser.new_page()
    await page.set_content(await shop.orchestrator.report(run_id))
    return page


async def test_work_that_a_message_withdrew_stays_with_what_it_had_done(shop, visit, browser):
    async def when_told(request):
        await shop.gate.wait()
        return call("echo", value=1)

    tasks = (
        work("booking", role="clerk"),
        *each("parcels", "weigh", "parcel", (1, 2, 101)),
        work("note", "booking", role="writer"),
    )
    shop.expect({"coordinator": [plan(*tasks), "Stopped."], "booking": [call("stamp", word="room"), when_told]})
    page = await visit()
    run_id = await start(page)
    await expect(page.locator("#graph-parcels")).to_contain_text("2 / 3")
    await expect(page.locator(".activity")).to_contain_text("thinking")
    await page.get_by_label("Message").fill("Stop it all.")
    await page.keyboard.press("Enter")
    await expect(page.locator(".message")).to_be_visible()
    shop.gate.set()
    await expect(page.locator("#answer")).to_contain_text("Stopped.")

    report = await report_of(shop, browser, run_id)
    for shown, section in ((page, "#changes"), (report, "#messages")):
        await expect(shown.locator(".node.withdrawn .id")).to_contain_text(["booking", "note"])
        await expect(shown.locator(section)).to_contain_text("dana wrote: Stop it all.")
        await expect(shown.locator(section)).to_contain_text("withdrawn booking It had made 1 call of stamp.")
        await expect(shown.locator(section)).to_contain_text("withdrawn note It had not begun.")
    await report.close()
    await page.locator("#graph-booking").click()
    await expect(page.locator("#panel")).to_contain_text(re.compile("withdrawn.*stamp.*room", re.DOTALL))


async def test_a_withdrawn_fan_out_keeps_its_finished_rows(shop, visit):
    calls = each("refunds", "pay", "cents", (10, 20, 30))
    shop.expect({"coordinator": [plan(*calls), "Stopped."]})
    waiting = await shop.orchestrator.run("Refund.")
    await shop.orchestrator.approve(waiting.run_id, waiting.pending[0].id)
    await shop.orchestrator.resume(waiting.run_id)
    await shop.orchestrator.send(waiting.run_id, "No more.")
    await shop.orchestrator.resume(waiting.run_id)
    page = await visit(f"runs/{waiting.run_id}")
    await expect(page.locator("#changes")).to_contain_text("It had finished 1 of 3 rows and made 1 call of pay.")
    await page.locator("#graph-refunds").click()
    await expect(page.locator(".items tbody tr")).to_have_class(["succeeded", "withdrawn", "withdrawn"])


async def test_a_revision_shows_and_links_to_the_attempt_that_failed(shop, visit, browser):
    rounds = [plan(direct("scale", "weigh", parcel=7)), plan(direct("scale", "weigh", parcel=8)), "Weighed."]
    shop.expect({"coordinator": rounds, "repair:scale": [{"action": "give_up", "diagnosis": "Lost."}]})
    page = await visit()
    run_id = await start(page)
    await has_status(page, "succeeded")
    await expect(page.locator("#graph-scale")).to_contain_text("failed, then revised")
    await expect(page.locator("#changes")).to_contain_text("The coordinator revised the plan")
    await page.get_by_role("link", name="an attempt that failed").click()
    await expect(page.locator("#panel")).to_contain_text("Parcel 7 is missing.")
    report = await shop.orchestrator.report(run_id)
    assert ("No task failed" in report, "1 attempt failed on the way" in report) == (False, True)


async def test_calls_that_a_person_denied_are_not_shown_as_failures(shop, visit, browser):
    run_id = await given(shop, *each("refunds", "pay", "cents", (10, 20, 30), tolerate=2))
    first, *_ = (await shop.orchestrator.result(run_id)).pending
    await shop.orchestrator.approve(run_id, first.id, by="dana")
    await shop.orchestrator.deny(run_id, first.batch, "Too late.", by="eli")
    await shop.orchestrator.resume(run_id)
    report = await report_of(shop, browser, run_id)
    for shown in (await visit(f"runs/{run_id}"), report):
        await expect(shown.locator("#cause")).to_have_text(
            "Left undone on purpose eli denied 2 calls of pay: “Too late.”"
        )
        await expect(shown.locator(".node", has_text="refunds")).to_contain_text("2 denied")
        await expect(shown.locator("main")).to_contain_text("dana approved a call of pay.")
        await expect(shown.locator("main")).not_to_contain_text("failed")
    await report.close()


async def test_a_cancelled_fan_out_has_no_forecast(shop, visit):
    tasks = each("parcels", "weigh", "parcel", [*range(8, 30), *range(101, 140)])
    run_id = await shop.orchestrator.submit("Weigh.", plan=Plan(tasks=list(tasks)), reflect=False)
    page = await visit(f"runs/{run_id}?open=task/parcels@1")
    await expect(page.locator("#panel")).to_contain_text("Forecast")
    await shop.orchestrator.cancel(run_id)
    await has_status(page, "cancelled")
    await expect(page.locator("#panel")).not_to_contain_text("Forecast")
