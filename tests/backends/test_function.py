import re
from functools import partial

import pytest
import torch
from lm_eval.loggers import EvaluationTracker

import medtasks
from medtasks.backends.function import FunctionBackend
from medtasks.core.errors import OptionError

TASK = "multimed_breast_cancer"


def saying(letter):
    return lambda *_: letter["of"][0]


class Sayer:
    def __init__(self, letter):
        self.letter = letter

    def __call__(self, *_):
        return self.letter


def with_weights(seed):
    torch.manual_seed(seed)
    layer = torch.nn.Linear(2, 2)
    return lambda *_: str(layer(torch.ones(2)))


@pytest.mark.parametrize(
    "make",
    [
        lambda n: [lambda *_: "A", lambda *_: "B"][n],
        lambda n: saying({"of": ["AB"[n]]}),
        lambda n: partial(max, "AB"[n]),
        lambda n: Sayer("AB"[n]),
        lambda n: Sayer("AB"[n]).__call__,
        with_weights,
    ],
)
def test_only_an_equal_function_finds_the_stored_replies(make, tmp_path):
    (FunctionBackend(make(0), tmp_path).store_folder / "writer.jsonl").touch()
    folder = FunctionBackend(make(0), tmp_path).store_folder
    with pytest.raises(OptionError, match="another function") as refusal:
        FunctionBackend(make(1), tmp_path)
    revision = re.search(r"'revision': '(\w+)'", str(refusal.value))[1]
    assert FunctionBackend(make(1), tmp_path, revision).store_folder == folder


def test_an_interrupt_while_the_run_is_saved_costs_no_reply(sample, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    calls = []
    settings = {"data_dir": sample("medmnist"), "limit": 3, "out": tmp_path}
    evaluate = partial(medtasks.evaluate, lambda *_: calls.append(1) or "A", TASK, **settings)
    with monkeypatch.context() as patch:
        patch.setattr(EvaluationTracker, "save_results_samples", interrupt)
        with pytest.raises(KeyboardInterrupt):
            evaluate()
    evaluate()
    assert (list(medtasks.load_run(tmp_path).tasks[TASK].replies), len(calls)) == (["A"] * 3, 3)
    assert len(list(tmp_path.iterdir())) == 2
    with pytest.raises(OptionError, match="is not empty"):
        evaluate()
