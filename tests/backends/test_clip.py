import json

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoProcessor

from medtasks.backends.clip import MedtasksCLIP
from medtasks.core.errors import OptionError
from medtasks.media import render
from medtasks.runs.storage import read_run
from tests.support.families import DEVICE, save_clip, save_open_clip
from tests.support.running import evaluate

DIAGNOSIS, RETRIEVAL = "motor_diagnosis_chestxray14_ll", "motor_retrieval_iu_xray_embed"
SIGLIP = "google/siglip-base-patch16-224"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return str(save_clip(tmp_path_factory.mktemp("clip")))


@pytest.fixture
def root(sample):
    return sample("nih_chestxray14", "iu_xray")


def ran(name, root, out, limit, **arguments):
    evaluate(
        MedtasksCLIP(name, device=DEVICE, batch_size=3), [DIAGNOSIS, RETRIEVAL], root, out=out, limit=limit, **arguments
    )
    return read_run(out)


def unit(vectors):
    return torch.nn.functional.normalize(vectors, dim=-1)


@torch.inference_mode()
def assert_equals_transformers(run, name):
    model, processor = AutoModel.from_pretrained(name), AutoProcessor.from_pretrained(name)

    def forward(items, texts):
        images = [render(image) for item in items for image in item.images]
        return model(**processor(images=images, text=texts, padding="max_length", truncation=True, return_tensors="pt"))

    diagnosis, retrieval = run.tasks[DIAGNOSIS], run.tasks[RETRIEVAL]
    names = [label.replace("_", " ").lower() for label in diagnosis.items[0].gold.present]
    captions = [f"a chest radiograph showing {no}{name}" for name in names for no in ("", "no ")]
    expected = forward(diagnosis.items, captions).logits_per_image.view(-1, 14, 2).softmax(-1)[..., 0]
    assert [list(json.loads(reply).values()) for reply in diagnosis.replies] == pytest.approx(
        expected.numpy(), abs=1e-4
    )

    reports = [item.gold.text for item in retrieval.items]
    output = forward(retrieval.items, reports)
    views = output.image_embeds.split([len(item.images) for item in retrieval.items])
    images, texts = unit(torch.stack([each.mean(0) for each in views])).numpy(), output.text_embeds.numpy()
    assert [answer.image for answer in retrieval.scored.answers] == pytest.approx(images, abs=1e-4)
    assert [answer.text for answer in retrieval.scored.answers] == pytest.approx(texts, abs=1e-4)
    scores = (images @ texts.T).round(5)
    best = scores == scores.max(axis=1, keepdims=True)
    assert run.results[RETRIEVAL]["i2r_r1"] == pytest.approx(np.mean(best.diagonal() / best.sum(axis=1)))
    cut = sum(len(processor.tokenizer(text).input_ids) > processor.tokenizer.model_max_length for text in reports)
    assert run.results[RETRIEVAL]["truncated_texts"] == cut


@pytest.mark.parametrize("template", [True, False])
def test_clip_equals_a_direct_computation(template, clip, root, tmp_path, caplog):
    run = ran(clip, root, tmp_path, 6, apply_chat_template=template)
    assert_equals_transformers(run, clip)
    assert "too long for the text encoder" in " ".join(run.assessments[RETRIEVAL].notes)
    assert "Without --apply_chat_template" not in caplog.text


@pytest.mark.slow
def test_siglip_equals_a_direct_computation_on_real_files(laid_out, tmp_path):
    assert_equals_transformers(ran(SIGLIP, laid_out, tmp_path, 5), SIGLIP)


def test_each_image_and_text_is_embedded_once(clip, root):
    lm, sizes = MedtasksCLIP(clip, device="cpu", batch_size=8), {"vision": 0, "text": 0}
    for kind in sizes:
        projection = getattr(lm._encoder.model, f"{kind}_model")
        projection.register_forward_hook(lambda _, __, out, k=kind: sizes.update({k: sizes[k] + len(out[0])}))
    results = evaluate(lm, [DIAGNOSIS], root, limit=5)
    assert sizes == {"vision": 5, "text": 28}
    assert results["config"]["texts_truncated"] == 0


@pytest.mark.slow
@torch.inference_mode()
def test_open_clip_equals_a_direct_computation(root, tmp_path):
    open_clip = pytest.importorskip("open_clip")
    name = f"local-dir:{save_open_clip(tmp_path)}"
    run = ran(name, root, tmp_path / "run", 4)
    (model, transform), tokenizer = open_clip.create_model_from_pretrained(name), open_clip.get_tokenizer(name)

    def image_vector(item):
        return unit(unit(model.eval().encode_image(torch.stack([transform(render(i)) for i in item.images]))).mean(0))

    retrieval, diagnosis = run.tasks[RETRIEVAL], run.tasks[DIAGNOSIS]
    for item, answer in zip(retrieval.items, retrieval.scored.answers, strict=True):
        assert answer.image == pytest.approx(image_vector(item).numpy(), abs=1e-5)
        assert answer.text == pytest.approx(unit(model.encode_text(tokenizer([item.gold.text])))[0].numpy(), abs=1e-5)
    captions = unit(model.encode_text(tokenizer([f"a chest radiograph showing {no}mass" for no in ("", "no ")])))
    logits = model.logit_scale.exp() * captions @ image_vector(diagnosis.items[0])
    assert diagnosis.scored.answers[0]["Mass"] == pytest.approx(logits.softmax(0)[0].item(), abs=1e-5)
    encoder = MedtasksCLIP(name, device="cpu")._encoder
    assert [encoder.truncates("mass " * words) for words in (13, 14, 15, 40)] == [False, False, True, True]


def test_examples_and_generative_models_are_refused(clip, root, family):
    with pytest.raises(OptionError, match="--num_fewshot 0"):
        evaluate(MedtasksCLIP(clip, device="cpu"), [DIAGNOSIS], root, limit=1, num_fewshot=1)
    with pytest.raises(OptionError, match=r"no dual encoder.*--model medtasks-hf"):
        MedtasksCLIP(family("llava"), device="cpu")
