from pathlib import Path

import pytest

from medtasks.protocol.pipeline import Prepared
from medtasks.protocol.setup import fingerprint
from medtasks.runs.run import Run
from tests.support.crossmed import SOURCES
from tests.support.running import answered, prepare


@pytest.fixture(scope="package")
def whole(sample):
    return prepare("crossmed_zero_shot", sample(*SOURCES))


@pytest.fixture
def tuned(whole):
    """The run of one target's adapter. tests/api/test_training.py makes such runs with real adapters."""

    def run(target, reply=lambda item: item.target, condition="related", model=None, rows=40, limit=None, **options):
        name = f"crossmed_{condition}"
        items = [item for item in whole.items if item.meta["target"] == target]
        facts = {"condition": condition, "targets": [target], "learning": "trained"}
        changes = {
            "task": whole.setup.task.model_copy(update={"name": name}),
            "options": whole.setup.options | {"target": [target], "regime": "finetuned"} | options,
            "facts": facts | {"training": {target: {"rows": rows, "set": target}}},
            "total": len(items),
            "fingerprint": fingerprint(items[:limit]),
        }
        task = answered(Prepared(whole.setup.model_copy(update=changes), items[:limit]), reply)
        config = {"model": "hf-multimodal", "model_args": model or f"pretrained=base,peft={target}"}
        return Run.from_harness(Path(f"{condition}-{target}"), {name: task}, {"config": config})

    return run


@pytest.fixture
def untuned(whole):
    """The zero-shot run of the model "base", which always answers A."""
    config = {"model": "hf-multimodal", "model_args": {"pretrained": "base"}}
    return Run.from_harness(
        Path("untuned"), {"crossmed_zero_shot": answered(whole, lambda item: "A")}, {"config": config}
    )
