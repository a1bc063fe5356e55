from threading import get_ident

import pytest
import torch

from medtasks.backends.hf.batching import Jobs
from medtasks.backends.tensors import float32_head, onednn_layers
from tests.support.requests import prompts, to_generate


class Model(torch.nn.Sequential):
    def __init__(self):
        torch.manual_seed(0)
        super().__init__(torch.nn.Linear(256, 512), torch.nn.Linear(512, 300, bias=False))

    def get_output_embeddings(self):
        return self[1]


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")
@pytest.mark.parametrize(
    ("rows", "dtype", "in_onednn"),
    [(64, torch.float32, 2), (1, torch.float32, 0), (64, torch.bfloat16, 0)],
)
@torch.inference_mode()
def test_large_float32_products_run_in_onednn_and_give_the_same_values(rows, dtype, in_onednn):
    model, hidden = Model().to(dtype), torch.randn(256, rows, 1, dtype=dtype).permute(2, 1, 0)
    with float32_head(model):
        expected = model(hidden)
    with onednn_layers(model), float32_head(model), torch.profiler.profile() as profile:
        found = model(hidden)
    assert sum(event.name == "mkldnn::_linear_pointwise" for event in profile.events()) == in_onednn
    torch.testing.assert_close(found, expected)
    assert all("forward" not in vars(layer) for layer in model)


@torch.inference_mode()
def test_mixed_precision_is_left_to_pytorch():
    model, hidden = Model(), torch.randn(64, 256)
    with torch.autocast("cpu", torch.bfloat16):
        expected = model(hidden)
        with onednn_layers(model):
            assert torch.equal(model(hidden), expected)


def test_batches_are_prepared_in_several_threads_unless_the_model_is_on_a_cpu(backend, monkeypatch):
    lm, threads, prepare = backend(device="cpu", batch_size=1, reply_store=False), [], Jobs.prepare
    monkeypatch.setattr(Jobs, "prepare", lambda *arguments: threads.append(get_ident()) or prepare(*arguments))
    requests = [to_generate(text, images) for text, images in prompts(lm)]
    replies = lm.generate_until(requests)
    assert set(threads) == {get_ident()}
    threads.clear()
    monkeypatch.setattr("medtasks.backends.hf.batching.input_device", lambda _: torch.device("cuda"))
    assert lm.generate_until(requests) == replies
    assert len(set(threads) - {get_ident()}) == len(set(threads)) > 1
