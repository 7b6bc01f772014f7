"""Images and PDFs reach each provider in a form and a size that it takes."""

import base64
import io
import json
import random

import pytest
from PIL import Image

from planact import File
from planact.core.llm.faults import Fault
from planact.core.llm.messages import Message
from support.asking import after_a_call, error_of, persist, request
from support.files import PDF, png
from support.protocols import Server, refusal


def picture(width, height, kind="PNG", *, noisy=False, **options):
    pixels = random.Random(1).randbytes(width * height * 3) if noisy else bytes(width * height * 3)
    Image.frombytes("RGB", (width, height), pixels).save(data := io.BytesIO(), kind, **options)
    return File(data.getvalue(), name=f"shot.{kind.lower()}")


def images_in(node):
    if isinstance(node, dict) and node.get("type") == "base64":
        yield node["data"]
    elif isinstance(node, dict | list):
        for inner in node.values() if isinstance(node, dict) else node:
            yield from images_in(inner)


def opened(data):
    return Image.open(io.BytesIO(base64.b64decode(data)))


def with_result(*files):
    *before, result = after_a_call("Captured.")
    return request([*before, Message("tool", result.content, call_id=result.call_id, files=files)])


async def shown_to_claude(*files):
    with Server("messages") as server:
        reply = await server.model("claude-sonnet-5-5").complete(request([Message("user", "Look.", files=files)]))
    return list(images_in(server.requests[0].body)), reply.notes


async def test_only_an_image_beyond_claudes_limits_is_changed():
    tall, usual = picture(400, 10_000), picture(2_400, 300)
    (shrunk, same), notes = await shown_to_claude(tall, usual)
    assert (opened(shrunk).size, base64.b64decode(same)) == ((320, 8_000), usual.data)
    assert notes == ("shot.png is shown smaller than it is, to fit the model's limits.",)


async def test_more_than_twenty_images_are_held_to_the_lower_limit():
    sent, _ = await shown_to_claude(picture(2_400, 300), *(File(png(shade)) for shade in range(20)))
    assert opened(sent[0]).size == (2_000, 250)


async def test_a_large_photo_is_made_small_enough_and_stays_upright():
    exif = Image.Exif()
    exif[0x0112] = 6  # the camera was held on its side
    photo = picture(2_000, 1_200, "JPEG", noisy=True, quality=100, subsampling=0, exif=exif)
    assert photo.size > 5_000_000
    (sent,), _ = await shown_to_claude(photo)
    assert (len(sent) < 5_000_000, opened(sent).size) == (True, (1_200, 2_000))


async def test_another_endpoint_gets_a_smaller_image_once_it_refuses_a_large_one():
    with Server("messages", [refusal("At least one of the image dimensions exceed max allowed size"), "ok"]) as server:
        await persist(server.model(), with_result(picture(400, 10_000)))
    assert [opened(*images_in(sent.body)).height for sent in server.requests] == [10_000, 8_000]


async def test_a_damaged_image_from_a_tool_is_left_out_and_a_users_fails_the_task():
    damaged = File(png()[:30], name="broken.png")
    with Server(
        "messages", lambda sent: refusal("Could not process image") if any(images_in(sent.body)) else "ok"
    ) as server:
        model = server.model("claude-sonnet-5-5")
        reply, _ = await persist(model, with_result(damaged))
        assert "You cannot be shown broken.png" in json.dumps(server.requests[-1].body)
        error = await error_of(model.complete(request([Message("user", "Look.", files=(damaged,))])))
    assert (reply.notes, error.fault, model.sees_images) == (
        ("The model cannot be shown broken.png.",),
        Fault.REJECTED,
        True,
    )


async def test_gemini_gets_a_pdf_in_the_place_of_an_image():
    with Server("chat") as server:
        model = server.model("gemini:gemini-3.8-flash", api_key="k")
        await model.complete(request([Message("user", "Read.", files=(File(PDF),))]))
    assert server.requests[0].messages[0]["content"][0]["image_url"]["url"].startswith("data:application/pdf;base64,")


@pytest.mark.parametrize(
    "words",
    ["Encrypted content is not supported with this model.", "Your request was flagged: content is not allowed."],
)
async def test_a_refusal_of_something_else_is_not_blamed_on_a_pdf(words):
    asked = request([Message("user", "Read.", files=(File(PDF),))])
    with Server("responses", [refusal(words), "ok"]) as server:
        model = server.model("gpt-5.5")
        await error_of(model.complete(asked))
        await model.complete(asked)
    assert server.requests[1].body["input"][0]["content"][0]["type"] == "input_file"


@pytest.mark.parametrize(("name", "is_asked"), [("gpt-4.1", False), ("gpt-6.1-terra", True)])
async def test_only_a_model_that_reasons_is_asked_for_its_reasoning(name, is_asked):
    with Server("responses") as server:
        await server.model(name).complete(request())
    assert ("include" in server.requests[0].body) == is_asked
