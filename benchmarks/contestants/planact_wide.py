"""Wide jobs two ways, on scripted replies that hold nothing but a plan and what their request shows."""

import asyncio

from benchmarks.contestants import fanoutqa
from benchmarks.contestants import wide_jobs as jobs
from benchmarks.simulated_model import SimulatedModel, for_one_loop
from benchmarks.simulation import SLOTS, Meter, one_loop, simulate
from planact import Orchestrator, Role, tool
from planact.testing import call

_WORTH_A_PLAN = 4  # pages at once
_ENCYCLOPEDIA = "You answer questions from an encyclopedia. Use the tools."
_NAMES = {"id": "names", "tool": "list_firms"}
_ROW = {"type": "object", "properties": {name: {"type": kind} for name, kind in jobs.COLUMNS.items()}}
_PLANS = {
    jobs.LOOK_UPS: [
        _NAMES,
        {"id": "firms", "tool": "firm_record", "for_each": "names", "arguments": {"name": "${item}"}},
        {"id": "rows", "sql": "SELECT name, city, staff FROM firms WHERE staff > 500 ORDER BY staff DESC"},
    ],
    jobs.PAGES: [
        _NAMES,
        {"id": "pages", "tool": "annual_report", "for_each": "names", "arguments": {"name": "${item}"}},
        {"id": "rows", "instruction": jobs.READ, "for_each": "pages", "output": _ROW},
    ],
}


async def firms(goal):
    return await asyncio.to_thread(simulate, _firms(goal))


async def encyclopedia(wheel, page_tokens, stride):
    async def each():
        return [await _question(question) for question in list(fanoutqa.questions(wheel, page_tokens))[::stride]]

    return await asyncio.to_thread(simulate, each())


async def _firms(goal):
    fetch = jobs.firm_record if goal == jobs.LOOK_UPS else jobs.annual_report

    def in_a_loop(goal, results):
        if len(results) < 2:
            return [(fetch.__name__, {"name": name}) for name in results[0][2]] if results else [("list_firms", {})]
        found = [result for _, _, result in results[1:]]
        return jobs.as_table(jobs.largest(found) if goal == jobs.LOOK_UPS else list(map(jobs.row_in, found)))

    def planned(request):
        if request.role == "map":
            return jobs.row_in(_text_of(request))
        return call("plan", tasks=_PLANS[goal], answer="${rows}")

    await _both_ways(goal, jobs.INSTRUCTIONS, [jobs.list_firms, fetch], in_a_loop, planned)  # to warm up
    answers, measured = await _both_ways(goal, jobs.INSTRUCTIONS, [jobs.list_firms, fetch], in_a_loop, planned)
    for answer in answers:
        jobs.check(goal, answer)
    return measured


async def _question(question):
    def in_a_loop(goal, results):
        seen = " ".join(result for _, _, result in results)
        return [("look_up", {"title": title}) for title in question.titles_due(seen)[0]] or question.answer(seen)

    def planned(request):
        seen = _text_of(request)
        if request.role == "map":
            return fanoutqa.findings_in(seen)
        titles, is_last = question.titles_due(seen)
        if len(titles) < _WORTH_A_PLAN:
            return [call("look_up", title=title) for title in titles] or question.answer(seen)
        pages, facts = f"p{request.turn}", f"f{request.turn}"
        asked = next(part.question for part in question.parts if part.title == titles[0])  # as long as a real one
        tasks = [
            {"id": pages, "tool": "look_up", "for_each": titles, "arguments": {"title": "${item}"}},
            {"id": facts, "for_each": pages, "instruction": asked},
        ]
        ends = is_last and question.conclusion is None
        return call("plan", tasks=tasks, **{"answer": f"{question.answer(seen)}${{{facts}}}"} if ends else {})

    answers, measured = await _both_ways(question.text, _ENCYCLOPEDIA, [question.look_up], in_a_loop, planned)
    if missing := [fact for answer in answers for fact in question.gold if fact not in answer]:
        raise AssertionError(f"{question.text!r} was answered without {missing[0]!r}")
    return measured | {"parts": len(question.parts), "facts": len(question.gold)}


async def _both_ways(goal, instructions, functions, in_a_loop, planned):
    tools, loop, team = [tool(function, effect="read") for function in functions], Meter(), Meter()
    answer, looped = await loop.measure(one_loop(loop, instructions, goal, for_one_loop(*tools), in_a_loop))
    role = Role("assistant", "Answers questions.", instructions=instructions, tools=tools)
    async with Orchestrator(SimulatedModel(team, planned), [role], concurrency=SLOTS) as orchestrator:
        result, ours = await team.measure(orchestrator.run(goal))
    if result.status != "succeeded":
        raise AssertionError(f"{goal!r}: {result.reason}")
    return [answer, result.output], {"loop": looped, "planact": ours}


def _text_of(request):
    return " ".join(message.content for message in request.messages if message.role != "assistant")
