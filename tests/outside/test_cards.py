"""The guard's requests in the console."""

from playwright.async_api import expect

from planact import Task
from planact.testing import call
from support.browser import anyio_backend, browser
from support.console_pages import given, has_status, press, server, shop, visit
from support.outside import ORDER

__all__ = ["anyio_backend", "browser", "server", "shop", "visit"]


async def test_a_replys_calls_are_one_card_that_marks_quotations_and_can_allow_the_tool(shop, visit):
    stamps = [call("stamp", word="audit@example.net"), call("stamp", word="other")]
    shop.expect({"work": [stamps, call("stamp", word="later"), "Done."]})
    run_id = await given(shop, Task(id="work", role="clerk", instruction="Work."), inputs={"mail": ORDER})
    page = await visit(f"runs/{run_id}")
    card = page.locator(".request")
    await expect(card).to_contain_text("Approve 2 calls?")
    await expect(card).to_contain_text("It comes after text from the input mail.")
    await expect(card.locator("mark")).to_have_text(["audit@example.net"])
    await press(card, "Always allow stamp…")
    await press(card, "Allow for the rest of this run")
    await has_status(page, "succeeded")
    assert shop.booked == ["audit@example.net", "other", "later"]


async def test_the_coordinators_later_write_can_be_ticked_with_its_first(shop, visit):
    shop.expect({"coordinator": [[call("pay", cents=9000), call("pay", cents=5)], "Done."]})
    waiting = await shop.orchestrator.run("Work.", inputs={"mail": ORDER})
    page = await visit(f"runs/{waiting.run_id}")
    await expect(page.locator(".request mark")).to_have_text(["9000"])
    await expect(page.get_by_text("Always allow")).to_have_count(0)
    await page.get_by_label("Tick all").check()
    await press(page, "Approve ticked")
    await page.get_by_role("button", name="Approve 2 calls").click()
    await has_status(page, "succeeded")
    assert [cents for cents, *_ in shop.paid] == [9000, 5]
