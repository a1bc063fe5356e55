from functools import cache

import pytest


@pytest.fixture(scope="session")
def family(tmp_path_factory):
    """`family("llava")` is the folder of a small random model."""
    from tests.support.families import save_family

    return cache(lambda name: str(save_family(name, tmp_path_factory.mktemp(name))))


@pytest.fixture
def backend(family):
    """`backend("llava", …)` is that model in `medtasks-hf`."""
    from medtasks.backends.hf import MedtasksHF
    from tests.support.families import DEVICE

    return lambda name="llava", **arguments: MedtasksHF(family(name), **{"device": DEVICE, "batch_size": 4} | arguments)


@pytest.fixture(autouse=True)
def _no_hub(monkeypatch):
    """The stock class asks the Hub for each model's commit, even a local one's."""
    monkeypatch.setattr("huggingface_hub.HfApi.model_info", lambda *_, **__: None)
