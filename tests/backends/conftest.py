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

    def loaded(name="llava", **arguments):
        lm = MedtasksHF(family(name), **{"device": DEVICE, "batch_size": 4} | arguments)
        _ = lm.engine.shares, lm.batch_size > 1 and lm.engine.reads_together  # or tests would count the checks' passes
        return lm

    return loaded


@pytest.fixture(autouse=True)
def _no_hub(monkeypatch):
    """The stock class asks the Hub for each model's commit, even a local one's."""
    monkeypatch.setattr("huggingface_hub.HfApi.model_info", lambda *_, **__: None)


@pytest.fixture(autouse=True)
def _no_survey(no_survey):
    """No test of a back end reads the versions."""
