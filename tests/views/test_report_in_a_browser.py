"""The report, in headless Chromium. Every test also checks that the page logged nothing and asked for nothing."""

import re
from contextlib import asynccontextmanager
from itertools import pairwise

import pytest
from playwright.async_api import expect

from planact.testing import accept
from planact.views.html.report import render_report
from support.browser import anyio_backend, browser
from support.jobs import direct
from support.sample_runs import FAILED, HOSTILE, HOSTILE_RUN, REVISED, direct_calls, layered, scripted

__all__ = ["anyio_backend", "browser"]


@pytest.fixture
def opened(browser, tmp_path):
    @asynccontextmanager
    async def open_report(stored, fragment="", **options):
        path = tmp_path / "report.html"
        path.write_text(render_report(stored), encoding="utf-8")
        page, complaints, requests = await browser.new_page(**options), [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: requests.append(request.url.partition("#")[0]))
        await page.goto(path.as_uri() + fragment)
        yield page
        await page.close()
        assert (complaints, requests) == ([], [path.as_uri()])

    return open_report


async def test_a_figure_leads_to_its_tool_call_and_a_task_to_its_transcript(db, opened):
    async with opened(await scripted(db, REVISED)) as page:
        await expect(page.locator("section").first).to_contain_text("The West made $12,345.68")
        await expect(page.locator("#answer .unsourced")).to_have_text("4,321")
        await page.get_by_role("link", name="18.5%").click()
        await expect(page.locator("dialog .chosen")).to_contain_text('"change": -0.1849')
        await page.keyboard.press("Escape")

        await expect(page.locator("#plan-2")).to_contain_text("The figure for the East is a guess.")
        for version, words in ((1, "I guess that it rose."), (2, "The East fell too.")):
            await page.locator(f"#plan-{version} .node", has_text="east").click()
            await expect(page.get_by_role("dialog")).to_contain_text(words)
            await page.get_by_role("button", name="Close").click()

        await page.locator("#artifacts").get_by_role("link", name="west").click()
        await expect(page.locator("dialog .chosen")).to_contain_text("write_artifact")
        await page.locator("dialog summary").first.click()
        await expect(page.locator("dialog pre", has_text="How are sales?")).to_be_visible()


async def test_a_failed_run_leads_with_its_cause_and_works_by_keyboard_on_a_dark_phone(db, opened):
    stored = await scripted(db, FAILED, run_id="job")
    async with opened(stored, "#task/fine@1", color_scheme="dark", viewport={"width": 380, "height": 700}) as page:
        await expect(page.locator("#work-title")).to_have_text("fine")
        await page.keyboard.press("Escape")
        await expect(page.locator("section").first).to_contain_text("planact show job lost")
        assert await page.evaluate("document.documentElement.scrollWidth") == 380

        await page.locator("#answer summary").focus()
        for key in ("Tab", "ArrowDown", "Enter"):
            await page.keyboard.press(key)
        await expect(page.locator("#work-title")).to_have_text("lost (attempt 2)")
        await page.keyboard.press("Escape")
        await expect(page.locator(".node.failed")).to_be_focused()

        await expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 24)")
        await page.get_by_role("button", name="Light / dark").click()
        await expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


async def test_back_closes_a_panel_that_selecting_text_leaves_open_and_a_figure_is_marked(db, opened):
    async with opened(await scripted(db, REVISED)) as page:
        await page.get_by_role("link", name="$12,345.68").click()
        await expect(page.locator("mark.wanted")).to_have_text("12345.678")
        await page.locator("#work-title").hover()
        await page.mouse.down()
        await page.mouse.move(20, 300)
        await page.mouse.up()
        await expect(page.get_by_role("dialog")).to_be_visible()
        await page.go_back()
        await expect(page.get_by_role("dialog")).to_be_hidden()
        await expect(page.locator("#answer")).to_be_visible()


async def test_a_failed_item_is_counted_once_and_comes_first_with_its_value(db, opened):
    regions = [f"Region {number}" for number in range(199)] + ["Atlantis"]
    each = direct("each", "sales", "list", for_each="list", region="${item}")
    async with opened(await direct_calls(db, direct("list", "echo", value=regions), each)) as page:
        await expect(page.locator("#work h2")).to_contain_text("200 succeeded, 1 failed")
        await page.locator(".node", has_text="1 failed").click()
        first = page.locator("dialog tbody tr").first
        await expect(first).to_have_text(re.compile("200.*Atlantis.*There is no such region."))
        await expect(first).to_be_in_viewport()
        await first.get_by_role("link").click()
        await expect(page.locator("#work-title")).to_have_text("each, row 200 · Atlantis")
        await expect(page.get_by_role("dialog")).not_to_contain_text("${item}")


async def test_a_phone_shows_a_repair_the_costs_and_time_labels_that_do_not_overlap(db, opened):
    script = FAILED | {"lost@2": "Found.", "later": "Done.", "review": accept("Done.")}
    async with opened(await scripted(db, script), viewport={"width": 360, "height": 700}) as page:
        for table in ("#work", "#cost"):
            cost = await page.locator(f"{table} td", has_text="$").first.bounding_box()
            assert cost["x"] + cost["width"] <= 360
        labels = [await label.bounding_box() for label in await page.locator(".tick span:visible").all()]
        assert len(labels) > 1
        assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(labels))
        await page.locator(".node", has_text="failed, then repaired").click()
        await expect(page.locator("dialog .callout")).to_contain_text("An earlier attempt failed: I found no figures.")


async def test_hostile_text_stays_text_behind_every_link(db, opened):
    async with opened(await scripted(db, HOSTILE_RUN, HOSTILE, inputs={"note": HOSTILE})) as page:
        await expect(page.locator("#answer .prose")).to_contain_text("<script>window.owned=1</script>")
        intruders = await page.evaluate("""() => [...document.querySelectorAll("main a")].map((link) => {
            link.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true}));
            const dialog = document.querySelector("dialog"), opened = dialog.open;
            dialog.close();
            const found = document.querySelectorAll("img, script, a:not([href^='#'])").length - 1;
            return opened ? found : link.outerHTML;
        })""")
        assert len(intruders) > 20
        assert set(intruders) == {0}
        assert await page.evaluate("window.owned") is None
        assert not set("\x1b\x07\u202e") & set(await page.content())


async def test_a_thousand_tasks_are_all_drawn_and_any_can_be_found(db, opened):
    async with opened(await direct_calls(db, *layered(1_000, 100))) as page:
        await expect(page.locator(".node")).to_have_count(1_000)
        await expect(page.locator("#timeline a")).to_have_count(1_000)
        await expect(page.locator("[data-roving] a[tabindex='0']")).to_have_count(3)
        await page.locator("#filter").fill("t777")
        await page.locator("#work tr:not([hidden]) a").click()
        await expect(page.locator("dialog")).to_contain_text("t677")
