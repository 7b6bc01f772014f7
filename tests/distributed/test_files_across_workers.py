import shutil

from planact import File, tool
from planact.core.documents.folders import folder_rows
from planact.testing import ScriptedModel, call
from support.files import png
from support.jobs import direct, plan, work, worker
from support.services import execute

SCAN = png() + bytes(5_000_000)  # more than Temporal takes in one message


@tool(effect="read")
def stamp(image: File) -> File:
    """Stamp it. Args: image: Which."""
    return File(image.data + b"!", "stamped.png")


@tool(approval=True)
def send(image: File) -> int:
    """Send it. Args: image: Which."""
    return len(image.data)


async def test_files_reach_every_worker_and_come_back_through_an_approval_a_fork_and_a_delete(cluster):
    model = ScriptedModel({"b": [call("send", image="stamped.png"), "Sent."]})
    job = plan(direct("a", "stamp", image="scan.png"), work("b", "a"))
    async with cluster.of(lambda _: {"model": model, "roles": [worker(send)], "tools": [stamp]}, 2) as client:
        first = await client.run("Go.", plan=job, reflect=False, files=[File(SCAN, "scan.png")])
        await client.approve(first.run_id, first.pending[0].id)
        done = await client.resume(first.run_id)
        assert (done.status, done.files["stamped.png"].data) == ("succeeded", SCAN + b"!")
        _, brief, _, result = model.requests[-1].messages
        assert [file.data for file in brief.files] == [SCAN + b"!"]
        assert str(len(SCAN) + 1) in result.content

        fork = await client.fork(first.run_id, "b", result="Not sent.")
        await client.delete(first.run_id)
        assert (await client.result(fork.run_id)).files["stamped.png"].data == SCAN + b"!"
        await client.delete(fork.run_id)
    assert execute(cluster.db, "SELECT count(*) FROM planact.files") == [(0,)]


async def test_a_folder_reaches_workers_that_do_not_have_it(cluster, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.png").write_bytes(png())
    (folder / "b.png").symlink_to("nowhere")
    each = direct("b", "stamp", "a", for_each="inputs.rows", image="${item.file}").model_copy(update={"tolerate": 1})
    job = plan(direct("a", "send", image="a.png"), each)
    async with cluster.of(lambda _: {"tools": [send, stamp]}, 2) as client:
        first = await client.run("Go.", plan=job, reflect=False, inputs={"rows": folder_rows(folder)})
        shutil.rmtree(folder)
        await client.approve(first.run_id, first.pending[0].id)
        done = await client.resume(first.run_id)
    assert (done.status, done.files["stamped.png"].data) == ("partial", png() + b"!")
    assert "b.png cannot be read: no such file" in done.tasks["b[1]"].error
