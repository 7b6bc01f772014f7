"""In the console, the decision that is recorded is the one that the person meant."""

import asyncio

import pytest
from playwright.async_api import expect

from planact import ConfigError, Plan
from planact.testing import call, plan
from planact.types import Reply
from support.browser import anyio_backend, browser
from support.console_pages import given, has_status, press, server, shop, start, visit
from support.console_shop import each
from support.jobs import direct

__all__ = ["anyio_backend", "browser", "server", "shop", "visit"]


async def rest_pointer_on(page, button):
    """Gives the point, which is then clicked whatever has come to lie there."""
    await button.hover()
    box = await button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def approve_button(page, goal):
    return page.locator(".request", has_text=goal).get_by_role("button", name="Approve", exact=True)


async def paid_in_the_end(shop):
    for run in await shop.orchestrator.runs():
        await shop.orchestrator.wait(run.run_id)
    return sorted(cents for cents, *_ in shop.paid)


async def test_a_card_that_arrives_does_not_take_the_place_under_the_pointer(shop, visit):
    slow = Plan(tasks=[direct("wait", "weigh", parcel=101), direct("pay", "pay", "wait", cents=8000)])
    await shop.orchestrator.submit("An older run.", plan=slow, reflect=False)
    await given(shop, direct("pay", "pay", cents=20), goal="Pay 20.")
    page = await visit("inbox")
    point = await rest_pointer_on(page, approve_button(page, "Pay 20."))
    shop.gate.set()
    await given(shop, direct("pay", "pay", cents=9000), goal="Pay 9,000.")
    await expect(page.locator(".request")).to_have_count(3)
    await page.mouse.click(*point)
    await expect(page.locator(".settled")).to_contain_text("dana approved a call of pay.")
    assert await paid_in_the_end(shop) == [20]


async def test_what_is_under_the_pointer_stays_there_when_the_page_above_it_grows_and_shrinks(shop, visit):
    shop.expect({"coordinator": [call("ask_user", question="Which?")]})
    await shop.orchestrator.run("Ask.", questions=True)
    page = await visit("inbox")
    button = page.get_by_role("button", name="Answer")
    await rest_pointer_on(page, button)
    before = await button.bounding_box()
    await given(shop, direct("pay", "pay", cents=9000))  # approvals are listed above questions
    await expect(page.locator(".request")).to_have_count(2)
    assert await button.bounding_box() == pytest.approx(before, abs=1)


@pytest.mark.parametrize("pause", [0, 0.2])
async def test_two_clicks_on_approve_approve_one_call(shop, visit, pause):
    for cents in (1, 2):
        await given(shop, direct("pay", "pay", cents=cents), goal=f"Pay {cents}.")
    page = await visit("inbox")
    point = await rest_pointer_on(page, approve_button(page, "Pay 1."))
    await page.mouse.click(*point)
    await asyncio.sleep(pause)
    await page.mouse.click(*point)
    await expect(page.locator(".settled")).to_contain_text("dana approved a call of pay.")
    await page.mouse.click(*point)
    await expect(page).to_have_title("(1) Inbox · planact")
    assert await paid_in_the_end(shop) == [1]


async def test_a_batch_that_races_a_colleague_says_what_each_decided(shop, visit):
    run_id = await given(shop, *each("refunds", "pay", "cents", range(200), tolerate=3))
    pending = (await shop.orchestrator.result(run_id)).pending
    page = await visit("inbox")

    async def after_a_colleague(route):
        for request in (pending[8], pending[120], pending[199]):
            await shop.orchestrator.deny(run_id, request.id, by="eli")
        await route.continue_()

    await page.route("**/decision", after_a_colleague)
    await page.get_by_label("Tick all").check()
    await press(page, "Approve ticked")
    await press(page, "Approve 200 calls")
    told = "dana approved 197 calls of pay. eli had already denied 3 calls of pay."
    await expect(page.locator("#notices")).to_contain_text(told)
    assert await paid_in_the_end(shop) == sorted(set(range(200)) - {8, 120, 199})
    assert "eli denied 3 calls of pay." in await shop.orchestrator.report(run_id)


async def test_an_emptied_field_is_none_and_never_a_default_that_was_not_shown(shop, visit):
    run_id = await given(shop, direct("stay", "book", day="2027-03-01", guests=["Ann"], fee="2.00", rooms=2))
    page = await visit(f"runs/{run_id}")
    await press(page, "Edit…")
    await expect(page.locator(".request .arguments")).to_be_hidden()
    await expect(page.get_by_label("day")).to_have_attribute("type", "date")
    for name, text in (
        ("day", "2027-03-02"),
        ("guests", "Ann\nBob, junior\n"),
        ("fee", ""),
        ("tip", "1.50"),
        ("rooms", ""),
    ):
        await page.locator(f"[name='argument:{name}']").fill(text)
    await press(page, "Approve as edited")
    await expect(page.locator(".request")).to_contain_text("rooms cannot be empty")
    await page.get_by_label("rooms").fill("2")
    await press(page, "Approve as edited")
    await has_status(page, "succeeded")
    assert shop.booked == [("2027-03-02", ["Ann", "Bob, junior"], "None", "1.50", 2)]


async def test_an_edit_that_is_typed_and_folded_away_is_not_passed_over(shop, visit):
    page = await visit(f"runs/{await given(shop, direct('pay', 'pay', cents=500))}")
    await press(page, "Edit…")
    await page.get_by_label("cents").fill("5")
    await press(page, "Edit…")
    await press(page, "Approve")
    await expect(page.locator(".request")).to_contain_text("You have edited this call, and not sent the edit.")
    assert shop.paid == []
    await press(page, "Edit…")
    await press(page, "Discard the edit")
    await press(page, "Edit…")
    await press(page, "Approve")
    await has_status(page, "succeeded")
    assert await paid_in_the_end(shop) == [500]


async def test_a_batch_is_not_approved_over_an_edit_of_one_of_its_rows(shop, visit):
    await given(shop, *each("refunds", "pay", "cents", (10, 500)))
    page = await visit("inbox")
    await page.get_by_label("Tick all").check()
    await page.get_by_role("link", name="Edit…").last.click()
    panel = page.locator("#panel")
    await press(panel, "Edit…")
    await panel.get_by_label("cents").fill("5")
    await press(page, "Approve ticked")
    await expect(page.locator("#requests")).to_contain_text("You have edited refunds, row 2 · 500")
    await press(panel, "Approve as edited")
    await expect(page.locator(".ticked")).to_have_text("1 of 1 ticked · cents: 10 in all")
    await press(page, "Approve ticked")
    await press(page, "Approve 1 call")
    await has_status(page, "succeeded")
    assert await paid_in_the_end(shop) == [5, 10]


async def test_the_card_of_a_write_that_timed_out_says_that_it_may_still_land(shop, visit):
    page = await visit(f"runs/{await given(shop, direct('wire', 'wire'))}")
    await expect(page.locator(".request")).to_contain_text("may have taken effect. It may still land")
    await press(page, "Call again…")
    await expect(page.get_by_text("this does it twice")).to_be_visible()
    await press(page, "Call again…")
    await press(page, "It took effect…")
    await page.get_by_label("Its result").fill(" ")
    await press(page, "Record the result")
    await expect(page.locator(".request")).to_contain_text("The answer is empty.")
    await page.get_by_label("Its result").fill("wired")
    await press(page, "Record the result")
    await has_status(page, "succeeded")
    assert shop.shipped == 1


async def test_a_call_whose_secret_was_not_stored_cannot_be_approved(shop, visit):
    shop.expect({"coordinator": [call("log_in", password="correct horse")]})
    page = await visit()
    run_id = await start(page)
    await expect(page.locator(".request")).to_contain_text("This call cannot be made, since password was redacted")
    await expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    with pytest.raises(ConfigError, match="cannot be made"):
        await shop.orchestrator.approve(run_id, (await shop.orchestrator.result(run_id)).pending[0].id)


async def reviewing(page):
    await press(page, "Options")
    await page.get_by_label("Show me the plan").check()
    return await start(page)


async def test_a_later_plan_marks_what_is_done_and_asks_before_it_runs_again(shop, visit):
    first, second = direct("first", "stamp", word="one"), direct("second", "stamp", word="two")
    shop.expect({"coordinator": [plan(first), plan(second, answer="${second}"), "Stamped."]})
    page = await visit()
    await reviewing(page)
    await press(page, "Run this plan")
    card = page.locator(".request:not(.settled)", has_text="second")
    await expect(card.locator(".node.succeeded .id")).to_have_text(["first"])
    await expect(card.locator("li", has_text="first").locator(".badge")).to_have_text("done")
    await press(card, "Change it…")
    await card.get_by_label("The arguments of first").fill('{"word": "uno"}')
    await card.get_by_label("Answer").fill("")
    await press(card, "Run this plan")
    await expect(card).to_contain_text("first has finished, and a change would run it again.")
    assert shop.booked == ["one"]
    await card.get_by_label("Run first and the tasks after it again").check()
    await press(card, "Run this plan")
    await expect(page.locator("#answer")).to_contain_text("Stamped.")
    assert sorted(shop.booked) == ["one", "two", "uno"]


async def test_asking_for_another_plan_needs_a_reason_and_a_denial_that_ends_the_run_says_so(shop, visit):
    shop.expect({"coordinator": [plan(direct(f"try{n}", "stamp", word="x")) for n in range(3)]})
    page = await visit()
    await reviewing(page)
    for number in range(2):
        card = page.locator(".request:not(.settled)", has_text=f"try{number}")
        await press(card, "Ask for another…")
        await card.get_by_label("Reason").fill(" ")
        await press(card, "Ask for another")
        await expect(card).to_contain_text("Say what the next plan should do differently. To end the run")
        await card.get_by_label("Reason").fill("Not that.")
        await press(card, "Ask for another")
    await press(page, "Deny, and end the run…")
    await page.locator(".request:not(.settled)").get_by_label("Reason").fill("Nor that.")
    await press(page, "Deny, and end the run")
    await has_status(page, "cancelled")


async def test_a_customer_sees_the_answer_and_none_of_the_coordinators_remarks(shop, visit):
    async def when_watched(request):
        await expect(staff_page.locator("#runs a")).to_have_count(1)
        await staff_page.locator("#runs a").click()
        await expect(staff_page.locator("#heading")).to_be_visible()
        return call("echo", value=0)

    async def remark(request):
        request.on_text("This customer looks suspicious.")
        await shop.gate.wait()
        return Reply("This customer looks suspicious.", (call("echo", value=1),))

    shop.expect({"coordinator": [when_watched, remark, "All is well."]})
    staff_page, page = await visit("runs"), await visit(name="ann", is_staff=False)
    await start(page)
    await expect(staff_page.locator(".writing")).to_contain_text("suspicious")
    await page.reload()
    assert "suspicious" not in await page.content()
    shop.gate.set()
    await expect(page.locator("#answer .prose")).to_have_text("All is well.")
