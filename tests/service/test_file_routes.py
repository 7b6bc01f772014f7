import base64

from planact import File, Orchestrator, tool
from support.files import png
from support.jobs import direct, plan
from support.serving import mounted


@tool(effect="read")
def publish(image: File):
    return [File(image.data + b"!", "größer #1.png"), File(b"<script>alert(1)</script>", 'a"\r\n.html')]


async def test_files_are_uploaded_with_a_run_and_downloaded_only_by_its_caller_and_only_as_attachments():
    job = plan(direct("a", "publish", image="shot.png"))
    async with mounted(Orchestrator(tools=[publish]), plan=job, reflect=False, max_body=2_000) as client:

        async def start(data):
            body = {"goal": "Go.", "files": [{"name": "../../shot.png", "data": data}]}
            return await client.post("/runs?wait=true", json=body)

        run = (await start(base64.encodebytes(png()).decode())).json()
        assert list(run["files"]) == ["größer #1.png", "a___.html"]
        files = f"/runs/{run['run_id']}/files"
        assert [file["$file"] for file in (await client.get(files)).json()] == ["shot.png", *run["files"]]

        image, page = await client.get(f"{files}/größer %231.png"), await client.get(f"{files}/a___.html")
        assert (image.content, image.headers["content-type"]) == (png() + b"!", "image/png")
        assert page.headers["content-type"] == "application/octet-stream"
        for response in (image, page):
            assert response.headers["content-disposition"].startswith("attachment;")
            assert response.headers["content-security-policy"].startswith("sandbox;")
            assert response.headers["x-content-type-options"] == "nosniff"

        for path in (files, f"{files}/shot.png"):
            assert (await client.get(path, headers={"X-User": "bob"})).status_code == 404
        assert (await client.get(f"{files}/other.png")).status_code == 404
        assert "is not base64" in (await start("data:image/png;base64,AAAA")).json()["detail"]
        assert (await start("A" * 4_000)).status_code == 413
