"""planact's map steps over rows, through HTTP and on a SQLite file."""

from pathlib import Path

from benchmarks.contestants.row_jobs import LABEL, MATCH, MODEL
from benchmarks.contestants.work import measuring
from benchmarks.simulation import SLOTS
from planact import OpenAIModel, Orchestrator, Plan, Task


def labelling(labels, **options):
    label = {"type": "string", "enum": labels}
    output = {"type": "object", "properties": {"label": label}, "required": ["label"]}
    return Plan(tasks=[Task(id="labels", for_each="inputs.rows", instruction=LABEL, output=output, **options)])


async def label(url, folder, texts, labels, **options):
    rows, measured = await _run(url, folder, labelling(labels, **options), rows=[{"text": text} for text in texts])
    return measured | {"answers": [row["label"] for row in rows]}


async def match(url, folder, ours, theirs):
    task = Task(id="matches", for_each="inputs.ours", instruction=MATCH, choose_from="inputs.theirs")
    rows, measured = await _run(url, folder, Plan(tasks=[task]), ours=ours, theirs=theirs)
    return measured | {"pairs": [[our["id"], row["id"]] for our, row in zip(ours, rows, strict=True) if row]}


async def _run(url, folder, plan, **inputs):
    model = OpenAIModel(MODEL, base_url=url, api_key="none")
    async with Orchestrator(model, db=Path(folder, "runs.db"), concurrency=SLOTS) as orchestrator:
        with measuring() as measured:
            result = await orchestrator.run("Do it for each row.", plan=plan, inputs=inputs, reflect=False)
            rows = result.output
    if result.status != "succeeded":
        raise AssertionError(result.reason)
    return rows, measured
