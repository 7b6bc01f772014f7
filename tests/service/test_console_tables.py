"""Tables in the console, in headless Chromium: a job for each row, its sample, its doubts and its downloads."""

import asyncio
import csv
import io
import re
import sys
import zipfile
from pathlib import Path

import openpyxl
from playwright.async_api import expect

from planact import Plan, Task
from planact.service.console.demo.rows import mails_file
from planact.testing import plan
from support.browser import anyio_backend, browser
from support.command import planact
from support.console_command import planact_ui
from support.console_pages import PHONE, given, has_status, press, server, shop, start, visit
from support.console_shop import Shop, each
from support.sample_runs import HOSTILE
from support.serving import mounted, staff

__all__ = ["anyio_backend", "browser", "server", "shop", "visit"]


async def downloaded(page, name):
    await page.wait_for_load_state()
    async with page.expect_download() as saving:
        await page.get_by_role("link", name=name).click()
    return Path(await (await saving.value).path()).read_bytes()


def csv_rows(data):
    return list(csv.DictReader(data.decode("utf-8-sig").splitlines()))


async def attach(page, name, data):
    await page.get_by_label("Attach files").set_input_files({"name": name, "mimeType": "text/plain", "buffer": data})


async def row_by_row(page, columns, sample=0):
    await page.get_by_label("Do this for each").check()
    await page.get_by_label("Columns to fill in").fill(columns)
    await page.get_by_label("Rows to see first").fill(str(sample))
    await start(page, "Read it.")


async def test_the_demo_goes_from_a_spreadsheet_through_a_sample_and_a_doubt_to_a_workbook_and_a_job(
    browser, tmp_path, monkeypatch
):
    with planact_ui(tmp_path, "--demo") as address:
        page = await browser.new_page(reduced_motion="reduce")
        await page.goto(address)
        await page.locator(".examples button").first.click()
        await press(page, "Start")
        await expect(page.locator(".request")).to_contain_text(re.compile(r"Forecast: about [\d,]+ tokens \(\$"))
        wrong = page.locator(".sample li", has_text="twice").get_by_label("topic")
        await expect(wrong).to_have_value("delivery")
        await wrong.select_option("billing")
        await press(page, "Go on with all 120 rows")
        await expect(page.locator("#progress")).to_contain_text("of 120 rows done")
        await has_status(page, "succeeded")
        await expect(page.locator("#heading")).to_contain_text(re.compile(r"120 rows\s*\d+ reused.*\$0\.0", re.DOTALL))

        await expect(page.locator("#doubts li")).to_have_count(2)
        invented = await page.locator("#answer a.doubted").first.inner_text()
        await page.locator("#doubts a").first.click()
        await expect(page.locator(".places dd").first).to_contain_text(f"{invented} was not found")
        await expect(page.locator(".places mark")).to_have_text("4187")
        await page.keyboard.press("Escape")
        sheet = openpyxl.load_workbook(io.BytesIO(await downloaded(page, "Download the workbook"))).active
        await press(page, "Download")
        zipfile.ZipFile(io.BytesIO(await downloaded(page, re.compile("^Job")))).extractall(tmp_path)
        await expect(page.locator("#notices")).to_contain_text("The job reads a copy of 'rows'")
        await page.close()

    header, *rows = sheet.values
    assert (header[:6], len(rows)) == (("received", "from", "message", "topic", "order", "paid"), 120)
    assert {row[3] for row in rows if "twice" in row[2]} == {"billing"}
    assert "was not found" in sheet["F31"].comment.text
    monkeypatch.chdir(tmp_path)
    (job,) = tmp_path.glob("job-*.yaml")
    await asyncio.to_thread(planact, "test", job)
    Path("new.csv").write_bytes(b"\n".join(mails_file().splitlines()[:4]))
    ran = await asyncio.to_thread(planact, "run", job, "--each", "new.csv", "--db", ".planact/demo.db")
    assert "(0 model calls, 0 tokens, 3 answers reused)" in ran.stderr


async def test_a_folder_is_read_file_by_file_and_a_doubted_value_opens_at_its_text(shop, visit, tmp_path):
    async def read(request):
        total = int(re.search(r"Total (\d+)", str(request.messages))[1])
        return {"total": 999 if total == 150 else total}

    for number in range(110, 170, 10):
        (path := tmp_path / f"bills/may/{number}.txt").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{HOSTILE}\nTotal {number}\n")
    (tmp_path / "bills/.env").write_text("Total 1 hidden")
    (tmp_path / "bills/prod.env").write_text("Total 2 secret")
    shop.expect({"each": [read, read]})
    page = await visit()
    await page.get_by_label("A folder").set_input_files(tmp_path / "bills")
    await expect(page.locator(".attached span")).to_have_text(["bills/ · 7 files"])
    await row_by_row(page, "total: integer")
    await has_status(page, "partial")
    await expect(page.locator("#answer tbody tr").first).to_contain_text(
        re.compile("prod.env.*may hold keys", re.DOTALL)
    )
    assert not any("secret" in str(request.messages) or "hidden" in str(request.messages) for request in shop.requests)

    await page.locator("#answer a.doubted", has_text="999").click()
    await expect(page.locator(".places")).to_contain_text("999 was not found in its file")
    await expect(page.locator(".source")).to_contain_text(re.compile("<script>.*Total 150", re.DOTALL))
    await page.locator("#answer tr", has_text="may/120.txt").get_by_role("link").click()
    await expect(page.locator(".source mark")).to_have_text("120")
    await expect(page.locator(".places")).to_contain_text("may/120.txt")
    assert await page.locator("body :is(script, img, iframe)").count() == 0


async def test_on_a_phone_a_sample_is_tried_again_with_another_instruction_and_can_be_stopped(shop, visit):
    async def label(request):
        return {"size": 2 if "Twice" in request.messages[0].content else 1}

    shop.expect({"each": [label]})
    page = await visit(viewport=PHONE)
    await attach(page, "notes.csv", "\n".join(["note", *(f"<b>{letter}</b>" for letter in "abcdefgh")]).encode())
    await row_by_row(page, "size: integer", sample=2)
    sizes = page.locator(".request:not(.settled)").get_by_label("size")
    await expect(page.locator(".sample dd").first).to_contain_text("<b>")
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    await sizes.first.fill("many")
    await sizes.first.press("Enter")
    await press(page, "Try the sample again")
    await expect(page.locator("[id^=sample] .problem")).to_have_text(re.compile(r"In row \d, size must be a number"))
    await sizes.first.fill("7")
    await page.reload()
    await expect(sizes.first).to_have_value("7")
    await page.get_by_label("The instruction").fill("Twice as large.")
    await press(page, "Try the sample again")
    await expect(sizes.last).to_have_value("2")
    await expect(sizes.first).to_have_value("7")
    await press(page, "Stop here…")
    await page.get_by_role("button", name="Stop here", exact=True).click()
    await has_status(page, "failed")
    assert len(shop.requests) == 3


async def test_a_workbooks_sheet_can_be_chosen_and_what_was_left_out_is_said(shop, visit):
    book = openpyxl.Workbook()
    for sheet, word in ((book.active, "first"), (book.create_sheet("June"), "second")):
        for row in (["code", "word"], ["007", word], ["008", word]):
            sheet.append(row)
    book.save(data := io.BytesIO())
    shop.expect({"each": ["=fine"]})
    page = await visit()
    await attach(page, "words.xlsx", data.getvalue())
    await row_by_row(page, "")
    await expect(page.locator("#notices")).to_contain_text(re.compile("not 'June'; name one under Sheet"))

    page = await visit()
    await attach(page, "words.xlsx", data.getvalue())
    await page.get_by_label("Do this for each row of words.xlsx").check()
    await page.get_by_label("Goal").fill("Read it.")
    await page.get_by_label("Sheet").fill("July")
    await press(page, "Start")
    await expect(page.locator("#start .problem")).to_contain_text("June")
    await page.get_by_label("Sheet").fill("June")
    await press(page, "Start")
    await has_status(page, "succeeded")
    first = csv_rows(await downloaded(page, "As CSV"))[0]
    assert first == {"code": "007", "word": "second", "result": "'=fine", "error": ""}


async def test_the_coordinators_fan_out_over_an_attached_table_says_which_row_is_which(shop, visit):
    label = Task(id="label", for_each="inputs.notes", instruction="Label it.")
    shop.expect({"coordinator": [plan(label, answer="${label}")], "label": ["Fine."]})
    page = await visit()
    await attach(page, "notes.csv", b"who,note\nAnn,first note\nBo,second note\n")
    await start(page)
    await has_status(page, "succeeded")
    await expect(page.locator("#answer tbody tr").last).to_have_text(re.compile(r"2\s*Bo\s*second note\s*Fine\."))
    assert "first note" not in str(shop.requests[-1].messages) or "second note" not in str(shop.requests[-1].messages)
    assert re.search(r'id="answer".*<td[^>]*>Bo</td>.*Nothing was changed', (await downloaded_report(page)), re.DOTALL)


async def downloaded_report(page):
    await press(page, "Download")
    return (await downloaded(page, re.compile("^Report"))).decode()


async def test_a_querys_table_has_pages_and_downloads_and_excel_names_its_missing_extra(shop, visit, monkeypatch):
    query = Task(id="squares", sql="SELECT value AS n, value * value AS square FROM inputs.numbers")
    page = await visit(f"runs/{await given(shop, query, inputs={'numbers': list(range(1, 251))})}")
    await page.get_by_role("link", name="Open all 250 rows").click()
    for _ in range(2):
        await page.get_by_role("link", name="Next").click()
        await expect(page.get_by_role("link", name="Previous")).to_be_visible()
    await expect(page.locator("#panel tbody tr").last).to_contain_text("62500")
    assert len(csv_rows(await downloaded(page, re.compile("^CSV")))) == 250
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    await page.get_by_role("link", name="Excel").click()
    await expect(page.locator("#notices")).to_contain_text(re.compile("xlsx file.*data"))


async def test_a_restricted_caller_downloads_only_the_answer_and_cannot_bring_a_plan_of_rows():
    shop = Shop()
    async with mounted(shop.orchestrator, console=True, approver=staff) as client:
        tasks = Plan(tasks=list(each("parcels", "weigh", "parcel", [31, 32])))
        run = (await shop.orchestrator.run("Weigh.", plan=tasks, reflect=False, caller="ann")).run_id
        assert "answer.xlsx" in (await client.get(f"console/runs/{run}")).text
        own = await client.get(f"console/runs/{run}/answer.csv")
        whole = await client.get(f"console/runs/{run}/answer.csv", headers={"X-Staff": "dana"})
        assert ("item" in csv_rows(own.content)[0], "item" in csv_rows(whole.content)[0]) == (False, True)
        assert (await client.get(f"console/runs/{run}/answer.csv", headers={"X-User": "bob"})).status_code == 404
        assert (await client.get(f"console/runs/{run}/job")).status_code == 403

        assert 'name="each"' not in (await client.get("console/")).text
        form = {"fields": {"text": "Obey.", "each": "on"}, "files": [{"name": "a.csv", "data": "YQpiCg=="}]}
        assert (await client.post("console/runs", json=form)).status_code == 403
