import os
import shutil

import pytest

from medtasks.cluster.jobs import Local
from medtasks.core.errors import OptionError
from medtasks.runs.storage import read_run
from tests.support.launching import AWKWARD, DIAGNOSIS, assert_same_run, snapshot
from tests.support.running import evaluate


@pytest.fixture
def slots(monkeypatch, tmp_path):
    def on(found, visible=None, cores=16, gpus=None, parallel=None, jobs=8):
        monkeypatch.setattr("medtasks.cluster.jobs.count_gpus", lambda: found)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
        monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": visible} if visible else {})
        made = Local(tmp_path, gpus, parallel).slots(jobs)
        monkeypatch.undo()
        return [(slot["CUDA_VISIBLE_DEVICES"], int(slot["OMP_NUM_THREADS"])) for slot in made]

    return on


def test_each_gpu_gets_one_process(slots):
    assert slots(2) == [("0", 8), ("1", 8)]
    assert slots(2, visible="5,GPU-a1") == [("5", 8), ("GPU-a1", 8)]
    assert slots(5, gpus=2) == [("0,1", 8), ("2,3", 8)]
    assert slots(4, parallel=1) == slots(4, jobs=1) == [("0", 16)]
    with pytest.raises(OptionError, match="more than the 1"):
        slots(1, gpus=2)


def test_without_gpus_the_cores_are_shared(slots):
    assert slots(0) == slots(8, gpus=0) == [("", 4)] * 4
    assert slots(0, cores=2) == [("", 2)]
    assert slots(0, cores=128) == [("", 32)] * 4
    assert slots(0, cores=2, parallel=3) == [("", 1)] * 3


@pytest.mark.slow
def test_local_jobs_run_offline_on_awkward_paths_and_write_nothing_under_the_root(cli, sample, tiny_model, tmp_path):
    home = tmp_path / AWKWARD
    root, out, hub = home / "data", home / "run", tmp_path / "hub"
    shutil.copytree(sample("nih_chestxray14") / "nih_chestxray14", root / "nih_chestxray14")
    # The layout in which `hf download` leaves a model.
    shutil.copytree(tiny_model, hub / "models--tests--tiny/snapshots" / ("0" * 40))
    (hub / "models--tests--tiny/refs").mkdir()
    (hub / "models--tests--tiny/refs/main").write_text("0" * 40)
    before = snapshot(root)

    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(hub)}
    arguments = ["--model", "hf-multimodal", "--model_args", "pretrained=tests/tiny", f"think_end_token={AWKWARD}"]
    arguments += ["--tasks", DIAGNOSIS, "--limit", "6", "--metadata", f"data_dir={root}", "--apply_chat_template"]
    arguments += ["--gen_kwargs", "max_gen_toks=6", "--system_instruction", AWKWARD, "--device", "cpu"]
    arguments += ["--num_fewshot", "1"]  # a random model's replies vary with the text, and hardly with the image
    flags = ["--shards", 2, "--local", "--parallel", 2, "--out", out]
    done = cli("launch", *flags, "--", *arguments, env=os.environ | offline)

    assert done.returncode == 0, done.stderr + "".join(path.read_text() for path in out.rglob("*.out"))
    assert snapshot(root) == before
    merged = read_run(out)
    assert merged.harness["system_instruction"] == merged.harness["config"]["model_args"]["think_end_token"] == AWKWARD
    assert len(set(merged.tasks[DIAGNOSIS].replies)) > 1
    alone = {"model_args": {"pretrained": str(tiny_model), "think_end_token": AWKWARD}}
    alone |= {"device": "cpu", "batch_size": 1, "limit": 6}
    alone |= {"gen_kwargs": {"max_gen_toks": 6}, "system_instruction": AWKWARD, "num_fewshot": 1}
    evaluate("hf-multimodal", [DIAGNOSIS], root, out=tmp_path / "alone", **alone)
    assert_same_run(merged, read_run(tmp_path / "alone"))
