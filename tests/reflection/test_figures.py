"""Which figures of an answer are backed by the results that it follows, and which are doubted."""

import pytest

from planact import Orchestrator, tool
from planact.testing import ScriptedModel, call

SALES = {
    "columns": ["shop_id", "region", "opened", "units", "revenue", "seconds"],
    "rows": [
        [17, "West", "2019-03-04", 307, 35722.41, 393.6],
        [18, "East", "2021-11-20", 399, 26059.87, 5287],
        [19, "South", "2021-06-09", 224, 940.5, 61],
        [23, "North", "2024-01-15", 291, 1676200, 12],
    ],
}
NOTE = (
    "On 9 September the warehouse moved. Twelve shops lacked stock; see https://example.com/move. It cost 1.234,50 €."
)


async def doubted(answer, result=SALES, goal="Report.", **options):
    model = ScriptedModel({"coordinator": [call("look"), answer]})
    look = tool(lambda: result, name="look", effect="read")
    ended = await Orchestrator(model, tools=[look]).run(goal, **options)
    assert ended.status == "succeeded"
    return [doubt.value for doubt in ended.doubts]


@pytest.mark.parametrize(
    "answer",
    [
        "The West made $35,722.41, or 35,722, or about 36,000, or 35.7k.",
        "The North made 1.7 million, which is more than 1,500,000.",
        "Der Westen machte 35.722,41 €.",
        "L'Ouest a fait 35 722,41 €.",
        "北区的收入约为168万。",
        "A sale takes 6 minutes 34 seconds in the West, and 1.5 hours in the East.",
        "The 4 regions sold 1,221 units in all, an average of 305.25.",
        "The West and the East together made 61,782.28.",
        "The West made 9,662.54 more than the East.",
        "The East sold 399 units and the West 307, which is 23% fewer.",
        "The South has 18.3% of the units.",
        "The West makes 116.36 per unit.",
        "Shop 17 opened on March 4, 2019, and shop 23 in 2024, 5 years after 2019.",
        "1. West\n2. East\n\nWe meet on May 7 at 3:30 pm, in room B12, about v2.31 and `limit = 77`.",
        "```python\nprint(4812)\n```",
        "The West made 35,722.\n\nFrom my own knowledge, the industry's margin is 31%.",
        "Margins are typically 31% [own knowledge].",
    ],
)
async def test_a_sound_figure_is_not_doubted(answer):
    assert await doubted(answer) == []


@pytest.mark.parametrize(
    ("answer", "wrong"),
    [
        ("The West made $35,722.14.", ["$35,722.14"]),
        ("The West made 35,723, and the East 26,060.", ["35,723"]),
        ("The West made 357,224.", ["357,224"]),
        ("The West sold 310 units.", ["310"]),
        ("There are 5 regions.", ["5"]),
        ("The West has 17 customers.", ["17"]),  # 17 is only its id
        ("The regions sold 1,212 units in all.", ["1,212"]),
        ("Units fell 25%, from 399 to 307.", ["25%"]),
        ("The West opened on 5 March 2019.", ["5 March 2019"]),
        ("A sale takes 6 minutes 43 seconds.", ["6 minutes 43"]),
        ("```\nregion | revenue\nWest | 48123\n```", ["48123"]),
        ("The West made 48,123.\n\nMargins are typically 31% [own knowledge].", ["48,123"]),
    ],
)
async def test_a_wrong_figure_is_doubted(answer, wrong):
    assert await doubted(answer) == wrong


@pytest.mark.parametrize(
    ("answer", "wrong"),
    [
        ("12 shops lacked stock, which cost €1,234.50.", []),
        ("It moved on September 9 (https://example.com/move).", []),
        ("It moved (https://example.com/moved).", ["https://example.com/moved"]),
        ('The note says "the warehouse moved … shops lacked stock".', []),
        ('The note says "the warehouse burned down that night".', ["the warehouse burned down that night"]),
        ('You could call it "a move that went badly wrong".', []),
        ("It moved [source: look].", []),
        ("It moved [source: minutes.pdf, page 3].", ["minutes.pdf, page 3"]),
    ],
)
async def test_figures_addresses_quotations_and_sources_are_found_in_text(answer, wrong):
    assert await doubted(answer, NOTE) == wrong


async def test_the_goal_the_inputs_and_the_instructions_back_figures_too():
    given = {"goal": "Add 15% to 200.", "inputs": {"fee": 12.75}, "instructions": "Postage is 4.95."}
    assert await doubted("That is 230, and the fee is 12.75, and postage 4.95, but not 7.77.", **given) == ["7.77"]


async def test_a_typed_answer_is_traced_field_by_field_apart_from_its_judgements():
    model = ScriptedModel({"coordinator": [call("look"), {"lines": [{"units": 307}, {"units": 5123}], "score": 83}]})
    team = Orchestrator(model, tools=[tool(lambda: SALES, name="look", effect="read")])
    [doubt] = (await team.run("Report.", output={"type": "object"})).doubts
    assert (doubt.task, doubt.field, doubt.value) == (None, "lines.1.units", 5123)


async def test_the_last_row_and_the_sum_of_a_long_result_are_found():
    rows = [{"order_id": n, "amount": 1000.25 + 7 * n} for n in range(20_000)]
    total = sum(row["amount"] for row in rows)
    answer = f"The 20,000 orders come to {total:,.2f}. The last is 140,993.25, and none is 140,993.75."
    assert await doubted(answer, rows) == ["140,993.75", "the result of look"]  # it saw only the first rows
