import base64
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from medtasks.backends.api.calls import Picture
from medtasks.core.images import ImageRef
from medtasks.media import load_image
from medtasks.runs.storage import read_run
from tests.support.launching import DIAGNOSIS, QUICK, REPORT, SOURCES
from tests.support.running import evaluate, prepare
from tests.support.servers import pixels, received, served, stub


def through(url, task, root, out=None, model="stub", concurrent=1, **arguments):
    model_args = {"base_url": f"{url}/chat/completions", "model": model, "num_concurrent": concurrent}
    return evaluate("local-chat-completions", [task], root, QUICK, out, model_args=model_args, **arguments)


NAMED, TURNED = PngInfo(), Image.Exif()
NAMED.add_text("Patient", "Doe")
TURNED[0x0112] = 6


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P", "I;16"])
@pytest.mark.parametrize("saving", [{}, {"dpi": (9, 9)}, {"pnginfo": NAMED}, {"exif": TURNED}, {"format": "TIFF"}])
def test_a_picture_is_sent_as_it_is_drawn_and_with_nothing_else_of_its_file(tmp_path, mode, saving):
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(5, 7, 4), dtype=np.uint8))
    (noise.convert("L") if mode == "I;16" else noise).convert(mode).save(path := tmp_path / "a.png", **saving)
    path.write_bytes(path.read_bytes() + b"Doe")
    png = base64.b64decode(Picture(ImageRef.of(load_image, path), "", None).part["image_url"]["url"].partition(",")[2])
    sent = Image.open(BytesIO(png))
    np.testing.assert_array_equal(sent.convert("RGB"), load_image(path))
    assert (sent.info, b"Doe" in png) == ({}, False)


def test_each_turn_brings_its_own_images_in_order(sample):
    [item] = prepare(REPORT, sample(*SOURCES), limit=1, shots=2).items
    assert len(set(pixels(item.all_images))) == 6
    with stub(lambda _: "Clear lungs.") as server:
        through(server.url, REPORT, sample(*SOURCES), limit=1, num_fewshot=2, system_instruction="Say <image>.")
    expected = [("system", "Say < image>.", [])]
    for example in item.examples:
        expected += [("user", example.prompt, pixels(example.images)), ("assistant", example.answer, [])]
    [request] = server.requests
    assert request.body["stop"] is None  # `transformers serve` fails on an empty list
    turns = [(turn["role"], *received(turn["content"])) for turn in request.body["messages"]]
    assert turns == [*expected, ("user", item.prompt, pixels(item.images))]


@pytest.mark.parametrize("concurrent", [1, 3])
def test_each_reply_returns_to_its_item_and_no_pixels_are_logged(sample, tmp_path, concurrent):
    items = prepare(DIAGNOSIS, sample(*SOURCES), shots=1).items
    targets = {(item.full_prompt, *pixels(item.all_images)): item.target for item in items}

    def respond(content):
        text, images = received(content)
        return targets[text, *images]

    with stub(respond) as server:
        one_turn = {"num_fewshot": 1, "fewshot_as_multiturn": False}
        through(server.url, DIAGNOSIS, sample(*SOURCES), tmp_path, concurrent=concurrent, **one_turn)
    assert read_run(tmp_path).tasks[DIAGNOSIS].replies == [item.target for item in items]
    assert "base64" not in next(tmp_path.rglob("samples_*")).read_text()


@pytest.mark.parametrize(("model", "samples"), [("Qwen2.5-VL", True), ("Qwen2-VL", False)])
def test_a_stock_back_end_that_samples_in_silence_is_named(sample, monkeypatch, caplog, model, samples):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    with stub(lambda _: "None") as server:
        model_args = {"base_url": f"{server.url}/chat/completions", "model": model}
        evaluate("openai-chat-completions", [DIAGNOSIS], sample(*SOURCES), model_args=model_args, limit=1)
    assert server.requests[0].body["temperature"] == samples
    assert (f"samples {model} at temperature 1" in caplog.text) == samples
    assert "Use --model medtasks-api" in caplog.text


@pytest.mark.slow
def test_a_served_model_replies_as_it_does_in_the_harness(sample, tiny_model, tmp_path):
    root, settings = sample(*SOURCES), {"limit": 2, "num_fewshot": 1, "gen_kwargs": {"max_gen_toks": 12}}
    with served(tiny_model, tmp_path / "server.log") as url:
        through(url, DIAGNOSIS, root, tmp_path / "served", str(tiny_model), **settings)
    loaded = {"model_args": {"pretrained": str(tiny_model), "dtype": "float32"}, "device": "cpu", "batch_size": 1}
    evaluate("hf-multimodal", [DIAGNOSIS], root, out=tmp_path / "loaded", **loaded, **settings)
    ours, theirs = (read_run(tmp_path / name).tasks[DIAGNOSIS].replies for name in ("served", "loaded"))
    assert all(reply.strip() for reply in ours)
    assert [reply.strip() for reply in ours] == [reply.strip() for reply in theirs]
