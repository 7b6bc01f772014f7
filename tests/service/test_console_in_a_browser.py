"""The console, in headless Chromium against one server."""

import asyncio
import csv
import re
import zipfile
from pathlib import Path

from playwright.async_api import expect

from planact import Budget, Plan, Task
from planact.testing import call, plan
from support.browser import anyio_backend, browser
from support.console_pages import PHONE, given, has_status, press, server, shop, start, visit
from support.console_shop import each
from support.jobs import direct, said, seen, work
from support.sample_runs import HOSTILE

__all__ = ["anyio_backend", "browser", "server", "shop", "visit"]


# Start and talk.


async def test_a_goal_with_a_file_streams_its_answer_as_markdown(shop, visit):
    async def in_two_parts(request):
        request.on_text("It says **milk**")
        await shop.gate.wait()
        return "It says **milk** and eggs."

    async def when_watched(request):
        await expect(page.locator("#heading")).to_be_visible()
        return call("echo", value=1)

    shop.expect({"coordinator": [when_watched, in_two_parts]})
    page = await visit()
    await page.get_by_label("Attach files").set_input_files(
        {"name": "list.txt", "mimeType": "text/plain", "buffer": b"milk, eggs"}
    )
    await page.get_by_label("Goal").fill("What is on my list?")
    for name in ("wrong.txt", "more.txt"):
        await page.get_by_label("Attach files").set_input_files(
            {"name": name, "mimeType": "text/plain", "buffer": name.encode()}
        )
    await page.get_by_label("Remove wrong.txt").click()
    await expect(page.locator(".attached span")).to_have_text(["list.txt", "more.txt"])
    await press(page, "Start")

    await expect(page.locator("#answer .writing strong")).to_have_text("milk")
    shop.gate.set()
    await expect(page.locator("#answer .prose")).to_have_text("It says milk and eggs.")
    await has_status(page, "succeeded")
    assert [words in said(shop.requests[0]) for words in ("milk, eggs", "more.txt", "wrong.txt")] == [True, True, False]
    async with page.expect_download() as saving:
        await page.get_by_role("link", name="list.txt").click()
    assert Path(await (await saving.value).path()).read_bytes() == b"milk, eggs"


async def test_text_from_users_models_and_tools_stays_text(shop, visit):
    markdown = f"{HOSTILE}\n\n![x](http://127.0.0.1:1/x.png) [y](javascript:alert(1))"
    shop.expect({"coordinator": [[call("echo", value=HOSTILE), call("pay", cents=1, memo=HOSTILE)], markdown]})
    page = await visit()
    await start(page, HOSTILE)
    await press(page, "Edit…")
    await expect(page.get_by_label("memo")).to_have_value(re.compile("<script>"))
    await press(page, "Approve as edited")
    await expect(page.locator("#answer")).to_contain_text("![x](http://127.0.0.1:1/x.png) [y](javascript:alert(1))")
    await page.locator(".node", has_text="echo").click()
    await expect(page.locator("#panel")).to_contain_text("<script>")
    assert await page.locator("body :is(script, img, iframe), #answer a:not(.figure)").count() == 0
    assert shop.paid == [(1, "slow", HOSTILE)]


# Watch.


async def test_the_graph_grows_and_a_task_opens_by_keyboard(shop, visit):
    rounds = [plan(work("first", role="clerk")), plan(work("second", role="writer")), "It weighs 899 grams."]
    shop.expect({"coordinator": rounds, "first": [call("weigh", parcel=101), "899"], "second": ["Written."]})
    page = await visit()
    await start(page)
    await expect(page.locator(".activity")).to_contain_text("weigh(parcel=101)")
    await expect(page.locator(".node .id")).to_have_text(["first"])
    await expect(page.get_by_role("meter")).to_contain_text("2 of 50 model calls")
    shop.gate.set()
    await has_status(page, "succeeded")
    await expect(page.locator(".node .id")).to_have_text(["first", "second"])

    await page.locator("#graph-first").focus()
    for key in ("ArrowRight", "ArrowRight", "Enter"):  # past the round between them
        await page.keyboard.press(key)
    await expect(page.locator("#panel")).to_contain_text(re.compile(r"second.*1 model call.*\$0.*Written\.", re.DOTALL))
    await page.keyboard.press("Escape")
    await expect(page.locator("#graph-second")).to_be_focused()

    await page.get_by_role("link", name="899").click()
    await expect(page.locator("#panel .chosen mark")).to_have_text("899")
    await page.reload()
    await expect(page.locator("#work-title")).to_have_text("first")
    await page.go_back()
    await expect(page.locator("#panel")).to_have_count(0)


async def test_a_fan_out_is_one_node_and_a_table_that_sorts_filters_and_downloads(shop, visit):
    tasks = each("parcels", "weigh", "parcel", range(105), tolerate=1)
    run_id = await shop.orchestrator.submit("Weigh them.", plan=Plan(tasks=list(tasks)), reflect=False)
    page = await visit(f"runs/{run_id}")
    await expect(page.locator("#graph-parcels")).to_contain_text(re.compile("101 / 105.*1 failed", re.DOTALL))
    await page.locator("#graph-parcels").click()
    rows = page.locator("#panel .items tbody tr")
    await expect(rows.first).to_contain_text("Parcel 7 is missing.")
    shop.gate.set()
    await has_status(page, "partial")
    await expect(page.locator("#answer th")).to_have_text(["row", "item", "grams", "label", "error"])

    await page.get_by_role("link", name="grams").click()
    await expect(rows.first).to_contain_text("896")
    await page.get_by_role("link", name="Next").click()
    await expect(rows).to_have_count(5)
    await page.get_by_label("Filter the rows").fill("parcel 10")
    await expect(rows).to_have_count(6)
    async with page.expect_download() as saving:
        await page.get_by_role("link", name="CSV", exact=True).click()
    saved = list(csv.DictReader(Path(await (await saving.value).path()).read_text("utf-8-sig").splitlines()))
    assert [row["item"] for row in saved] == ["104", "103", "102", "101", "100", "10"]
    assert saved[0]["label"] == "'=parcel 104"


async def test_a_lost_connection_is_announced_and_loses_nothing(shop, visit):
    shop.expect({"coordinator": ["Hello."]})
    page = await visit()
    await page.get_by_label("Goal").fill("Say hello.")
    await page.reload()
    await expect(page.get_by_label("Goal")).to_have_value("Say hello.")

    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    await page.route("**/runs", lose_the_answer, times=1)
    await press(page, "Start")
    await expect(page.get_by_role("alert").first).to_contain_text("What you entered is kept")
    await page.context.set_offline(True)
    await expect(page.locator("#notices")).to_contain_text("The connection is lost")
    await page.context.set_offline(False)
    await expect(page.locator("#notices")).to_be_empty()
    await press(page, "Start")
    await expect(page.locator("#answer")).to_contain_text("Hello.")
    assert len(await shop.orchestrator.runs()) == 1


# Decide.


async def test_on_a_phone_the_inbox_approves_edits_and_denies_the_calls_of_all_runs(shop, visit):
    page = await visit("inbox", viewport=PHONE)
    await expect(page.locator("main")).to_contain_text("Nothing is waiting for you")
    runs = [await given(shop, direct("pay", "pay", cents=n), goal=f"Pay {n}.", caller="ann") for n in (1, 2, 3)]
    first, second, third = (page.locator(".request", has_text=f"Pay {n}.") for n in (1, 2, 3))
    await expect(page).to_have_title("(3) Inbox · planact")
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    await press(first, "Approve")
    await press(second, "Edit…")
    await expect(second.get_by_role("button", name="Approve", exact=True)).to_be_hidden()
    await second.get_by_label("How much to pay.").fill("2.5")
    await second.get_by_label("speed").select_option("fast")
    await press(second, "Approve as edited")
    await expect(second.get_by_role("alert")).to_contain_text("do not fit pay")
    await second.get_by_label("cents").fill("20")
    await press(second, "Approve as edited")
    await press(third, "Deny…")
    await third.get_by_label("Reason").fill("Too much.")
    await press(third, "Deny")

    await expect(page.locator(".request:not(.settled)")).to_have_count(0)
    results = [await shop.orchestrator.wait(run_id) for run_id in runs]
    assert shop.paid == [(1, "slow", ""), (20, "fast", "")]
    assert "Too much." in results[2].tasks["pay"].error


async def test_a_batch_is_ticked_through(shop, visit):
    run_id = await given(shop, *each("refunds", "pay", "cents", (10, 20, 30), tolerate=1))
    page = await visit(f"runs/{run_id}")
    await page.get_by_label("Tick all").check()
    await page.get_by_label("refunds, row 2 · 20").uncheck()
    await expect(page.locator(".ticked")).to_have_text("2 of 3 ticked · cents: 40 in all")
    await page.get_by_role("link", name="Edit…").first.click()
    await expect(page.locator("#panel .request")).to_be_visible()
    await expect(page.locator(".ticked")).to_have_text("2 of 3 ticked · cents: 40 in all")
    await press(page, "Approve ticked")
    await expect(page.locator("#confirm")).to_contain_text("1 call will go on waiting")
    await press(page, "Approve 2 calls")
    await expect(page.locator("#requests")).to_contain_text("Approve 1 call?")
    await expect(page.locator(".activity")).to_contain_text("dana approved 2 calls of pay.")
    await page.get_by_label("Tick all").check()
    await press(page, "Deny ticked")
    await press(page, "Deny 1 call")
    await has_status(page, "partial")
    assert sorted(cents for cents, *_ in shop.paid) == [10, 30]


async def test_a_plan_is_edited_and_a_question_answered(shop, visit):
    tasks = work("note", role="writer", instruction="Write."), direct("bill", "pay", cents=5)
    shop.expect({"coordinator": [plan(*tasks), "Done."], "note": [call("ask_user", question="To whom?"), "Written."]})
    page = await visit()
    await press(page, "Options")
    await page.get_by_label("Show me the plan").check()
    run_id = await start(page)
    await page.get_by_label("The instruction of note").fill("Write briefly.")
    await page.locator("[name='keep:bill']").uncheck()
    await press(page, "Run this plan")

    await page.get_by_label("Your answer").fill("007")
    await page.keyboard.press("Enter")
    await has_status(page, "succeeded")

    result = await shop.orchestrator.result(run_id)
    assert {name: task.output for name, task in result.tasks.items()} == {"note": "Written."}
    last = said([request for request in shop.requests if request.task == "note"][-1])
    assert ("Write briefly." in last, "007" in last) == (True, True)


async def test_an_unknown_outcome_is_settled_without_a_second_call(shop, visit):
    shop.expect({"coordinator": [call("ship"), call("ship"), "Shipped."]})
    page = await visit()
    await start(page)
    await press(page, "It took effect…")
    await page.get_by_label("Its result").fill('{"parcel": 9}')
    await press(page, "Record the result")
    await expect(page.locator("#answer")).to_contain_text("Shipped.")
    assert (shop.shipped, seen(shop.requests[2])[-1]["data"]) == (1, {"parcel": 9})


async def test_the_second_person_to_decide_is_told(shop, visit):
    run_id = await given(shop, direct("pay", "pay", cents=1))
    request = (await shop.orchestrator.result(run_id)).pending[0]
    page, watcher = await visit("inbox"), await visit("inbox", name="eli")

    async def too_late(route):
        await shop.orchestrator.deny(run_id, request.id, by="fay")
        await route.continue_()

    await page.route("**/decision", too_late)
    await press(page, "Approve")
    await expect(page.locator("#notices")).to_contain_text("fay had already denied a call of pay.")
    await expect(watcher.locator(".request")).to_contain_text("fay denied a call of pay.")
    assert shop.paid == []


# Act.


async def test_a_run_is_resumed_with_more_budget_forked_and_downloaded(shop, visit):
    shop.expect({"draft": ["A draft."], "draft@2": ["Another draft."], "polish": ["Polished."]})
    tasks = work("draft", role="writer"), work("polish", "draft", role="writer")
    run_id = await given(shop, direct("facts", "echo", value=1), *tasks, budget=Budget(model_calls=1))
    page = await visit(f"runs/{run_id}")
    await has_status(page, "over budget")
    await expect(page.locator("#resume").get_by_label("Model calls")).to_have_value("2")
    await expect(page.locator(".note")).to_contain_text("75% of the budget")
    await page.locator("#resume").get_by_label("Model calls").fill("1")
    await press(page, "Resume")
    await expect(page.locator("#resume")).to_contain_text("would stop where it did")
    await page.locator("#resume").get_by_label("Model calls").fill("51")
    await press(page, "Resume")
    await expect(page.locator("#resume")).to_contain_text("this server allows 50 at most")
    await page.locator("#resume").get_by_label("Model calls").fill("9")
    await press(page, "Resume")
    await has_status(page, "succeeded")

    await expect(page.locator(".note")).to_have_count(0)

    saved = {}
    await press(page, "Download")
    for name in ("Report", "Scenario"):
        async with page.expect_download() as saving:
            await page.get_by_role("link", name=name).click()
        saved[name] = Path(await (await saving.value).path())
    assert "Polished." in saved["Report"].read_text("utf-8")
    assert len(zipfile.ZipFile(saved["Scenario"]).namelist()) == 2

    await page.locator("#graph-draft").click()
    await press(page, "Fork from here…")
    await page.get_by_label("The instruction of draft").fill("Try again.")
    await press(page, "Fork")
    await expect(page.locator("#heading")).to_contain_text(f"forked from {run_id}")
    await has_status(page, "succeeded")
    await expect(page.locator("#graph-facts")).to_contain_text("reused")
    assert "Try again." in said(shop.requests[-2])
    await page.goto(f"{shop.address}runs")
    await expect(page.locator("#runs a")).to_have_text([re.compile(r"fork at draft.*\$", re.DOTALL), re.compile(r"\$")])


async def test_runs_are_searched_filtered_and_cancelled(shop, visit):
    for goal in ("Cut 100% of it.", "Cut 100 of them."):
        await given(shop, direct("say", "echo", value=1), goal=goal)
    await shop.orchestrator.submit("Wait.", plan=Plan(tasks=[Task(id="w", tool="weigh", arguments={"parcel": 101})]))
    page = await visit("runs")
    goals = page.locator("#runs .goal")
    await page.get_by_label("Search the runs").fill("cut 100%")
    await expect(goals).to_have_text(["Cut 100% of it."])
    await page.get_by_label("Status").select_option("running")
    await expect(page.locator("main")).to_contain_text("No run matches")
    await page.get_by_label("Search the runs").fill("")
    await expect(goals).to_have_text(["Wait."])

    await goals.click()
    await press(page, "Cancel…")
    await press(page, "Cancel the run")
    await has_status(page, "cancelled")
    await page.goto(f"{shop.address}runs/nothing")
    await expect(page.locator("h1")).to_have_text("There is no such run")


async def test_a_message_withdraws_a_request_and_a_follow_up_knows_the_run(shop, visit):
    shop.expect({"coordinator": [call("pay", cents=50), "Nothing was paid."]})
    page = await visit()
    await start(page, "Pay me.")
    await expect(page.get_by_role("button", name="Approve")).to_be_visible()
    await page.get_by_label("Message").fill("Never mind.")
    await page.keyboard.press("Enter")
    await expect(page.locator("#answer")).to_contain_text("Nothing was paid.")
    await expect(page.locator(".message")).to_contain_text("Never mind.")
    assert shop.paid == []

    shop.expect({"coordinator": ["You changed your mind."]})
    await page.get_by_label("Follow-up").fill("Why not?")
    await page.keyboard.press("Enter")
    await expect(page.locator("#answer")).to_contain_text("You changed your mind.")
    await expect(page.locator("#earlier")).to_contain_text("Pay me.")
    assert "Nothing was paid." in said(shop.requests[0])
    await expect(page.locator(".graph")).to_have_count(0)
    await page.locator("#earlier summary").click()
    await expect(page.locator("#earlier .message")).to_have_text("Never mind.")
    await page.get_by_role("link", name="Open that run").click()
    await expect(page.locator("#follow-up a")).to_have_text("Why not?")


async def test_an_earlier_partial_answer_is_shown_and_a_link_names_its_site(shop, visit):
    rounds = [plan(*each("parcels", "weigh", "parcel", (6, 7), tolerate=1)), "See [the list](https://shop.example/a)."]
    shop.expect({"coordinator": rounds, "repair:parcels[1]": [{"action": "give_up", "diagnosis": "Lost."}]})
    page = await visit(name="ann", is_staff=False)
    await start(page, "Weigh them.")
    await has_status(page, "partial")
    await expect(page.locator("#heading .facts b")).to_have_text(["2 tasks", "1 of 2 rows"])
    await expect(page.locator("#answer p:not(.quiet)")).to_have_text("See the list (shop.example).")
    await expect(page.get_by_role("link", name="the list")).to_have_attribute("href", "https://shop.example/a")
    shop.expect({"coordinator": ["You are welcome."]})
    await page.get_by_label("Follow-up").fill("Thanks.")
    await page.keyboard.press("Enter")
    await expect(page.locator("#earlier")).to_contain_text(re.compile("partial.*See the list", re.DOTALL))


async def test_typing_outlasts_the_end_of_the_run_and_is_not_left_for_the_next_person(shop, visit):
    shop.expect({"coordinator": [call("weigh", parcel=101), "Weighed."]})
    page = await visit()
    await start(page)
    await page.get_by_label("Message").fill("And then")
    shop.gate.set()
    await has_status(page, "succeeded")
    await expect(page.get_by_label("Follow-up")).to_have_value("And then")

    await page.goto(shop.address)
    await page.get_by_label("Goal").fill("My private goal")
    await page.set_extra_http_headers({"X-User": "", "X-Staff": ""})
    await page.reload()
    await expect(page.locator("h1")).to_have_text("You are not signed in")
    await page.set_extra_http_headers({"X-User": "bob", "X-Staff": ""})
    await page.reload()
    await expect(page.get_by_label("Goal")).to_have_value("")
    assert "private" not in await page.evaluate("JSON.stringify(sessionStorage)")


async def test_staff_are_told_that_the_customer_sees_their_message_under_their_name(shop, visit):
    shop.expect({"coordinator": [call("pay", cents=5), "Not paid."]})
    customer = await visit(name="ann", is_staff=False)
    page = await visit(f"runs/{await start(customer)}")
    await expect(page.locator(".composer")).to_contain_text("ann will see this message, with your name.")
    await page.get_by_label("Message").fill("Do not pay.")
    await page.keyboard.press("Enter")
    await expect(customer.locator(".message")).to_have_text("dana (staff)Do not pay.")


async def test_many_questions_hide_no_approval_and_the_inbox_pages_and_filters(shop, visit):
    await given(shop, direct("pay", "pay", cents=1), goal="A long goal. " * 12, caller="ann")
    shop.expect({"coordinator": [call("ask_user", question="Which **one**?")]})
    await asyncio.gather(*(shop.orchestrator.run("Help.", questions=True, caller=f"customer{n}") for n in range(52)))
    page = await visit("inbox", viewport=PHONE)
    await expect(page).to_have_title("(51+) Inbox · planact")
    await expect(page.locator(".request").first.get_by_text("ann", exact=True)).to_be_in_viewport(ratio=1)
    await page.get_by_role("link", name="More questions").click()
    await expect(page.locator(".request strong")).to_have_text(["one", "one"])
    await page.get_by_label("Search the inbox").fill("customer7")
    await expect(page.locator(".request .from b")).to_have_text(["customer7"])


async def test_on_a_phone_the_menus_of_a_run_fit_the_window(shop, visit):
    page = await visit(f"runs/{await given(shop, direct('pay', 'pay', cents=1))}", viewport=PHONE)
    for name in ("Download", "Cancel…"):
        await press(page, name)
        await expect(page.locator(".options[open] .popup")).to_be_in_viewport(ratio=1)
