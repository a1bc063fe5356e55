"""`medtasks launch` on a real Slurm. The model is a loopback server that the test can hold in mid-shard."""

import itertools
import json
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from medtasks.cluster.jobs import Shard, Slurm, sbatch_options
from medtasks.runs.storage import read_run
from tests.support import slurm, vllm_stand_in
from tests.support.launching import (
    AWKWARD,
    DIAGNOSIS,
    REPORT,
    RETRIEVAL,
    SOURCES,
    TASKS,
    assert_same_run,
    varied_replies,
)
from tests.support.running import command, evaluate
from tests.support.servers import stub
from tests.support.slurm import wait_until

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "scripts/slurm_example.sbatch"


@pytest.fixture(scope="module")
def running():
    if reason := slurm.unavailable():
        pytest.skip(reason)
    with slurm.cluster() as started:
        yield started


@pytest.fixture
def cluster(running, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(running.configuration))
    return running


@contextmanager
def launched(line, log):
    with log.open("w") as output, subprocess.Popen(line, stdout=output, stderr=subprocess.STDOUT) as process:
        try:
            yield process
        finally:
            process.kill()
            print(log.read_text())


@contextmanager
def holding(reply):
    """A server whose `.hold(n)` makes the nth request from now hang until `.release()`."""
    held, released, counter, stop_at = threading.Event(), threading.Event(), itertools.count(), [-1]

    def respond(text):
        if next(counter) == stop_at[0]:
            held.set()
            released.wait(300)
        return reply(text)

    def hold(nth):
        held.clear()
        released.clear()
        stop_at[0] = next(counter) + nth

    with stub(respond) as server:
        try:
            yield SimpleNamespace(**vars(server), hold=hold, is_held=held.is_set, release=released.set)
        finally:
            released.set()


def test_three_shards_survive_a_cancel_and_a_requeue_and_equal_one_process(cluster, sample, tmp_path):
    root, out = tmp_path / AWKWARD / "data", tmp_path / AWKWARD / "run"
    root.parent.mkdir()
    root.symlink_to(sample(*SOURCES))
    with holding(varied_replies(root)) as server:
        key = f"Bearer s3cret {AWKWARD}"
        model = {"base_url": f"{server.url}/chat/completions", "model": AWKWARD, "header": {"Authorization": key}}
        line = [Path(sys.executable).with_name("medtasks"), "launch", "--shards", "3", "--parallel", "1", "--out", out]
        line += ["--cpus", "1", "--", "--model", "local-chat-completions", "--model_args", json.dumps(model)]
        line += ["--tasks", ",".join(TASKS), "--metadata", f"data_dir={root}", "--apply_chat_template"]

        server.hold(3)
        with launched(line, tmp_path / "first.log") as first:
            wait_until(lambda: server.is_held() or first.poll() is not None)
        queued = cluster.jobs()
        assert len(queued) == 3

        # The first command is dead and its jobs are not. One of them is cancelled in the middle of its items.
        with launched(line, log := tmp_path / "second.log") as second:
            wait_until(lambda: "Waiting" in log.read_text() or second.poll() is not None)
            assert cluster.jobs() == queued
            [victim] = cluster.jobs("--states=running")
            cluster.call("scancel", victim)
            wait_until(lambda: victim not in cluster.jobs())
            server.release()
            assert second.wait(600) == 1
        [(named, its_log)] = re.findall(r"shard (\d)/3: see (.*)", log.read_text())
        assert named == victim.partition("_")[2]
        assert "CANCELLED" in Path(its_log).read_text()
        assert not list(out.glob("results_*"))

        # The rerun submits that shard alone. It gets the signal that comes before a time limit or a pre-emption.
        server.hold(3)
        with launched(line, log := tmp_path / "third.log") as third:
            wait_until(lambda: server.is_held() or third.poll() is not None)
            [again] = cluster.jobs()
            cluster.call("scancel", "--signal=USR2", again)
            wait_until(lambda: again in cluster.jobs("--states=pending"), 60)
            server.release()
            assert third.wait(600) == 0
        assert log.read_text().count("Submitted") == 1

        assert {request.headers["Authorization"] for request in server.requests} == {key}
        evaluate("local-chat-completions", TASKS, root, out=tmp_path / "alone", model_args=model)

    merged = read_run(out)
    assert_same_run(merged, read_run(tmp_path / "alone"))
    assert merged.model == AWKWARD
    assert merged.results[REPORT]["cider"] > 0
    assert merged.results[DIAGNOSIS]["auroc"] not in (None, 0.5)
    assert 0 < merged.results[RETRIEVAL]["i2r_r5"] < 1
    assert not [path for path in out.glob("*.json*") if "s3cret" in path.read_text()]
    assert not list(out.rglob("*.pkl"))


def test_a_pre_empted_job_leaves_no_vllm_behind_and_resumes(cluster, sample, tiny_model, tmp_path):
    vllm = vllm_stand_in.install(tmp_path / "environment")
    vllm.script(hang_after=2)
    line = [Path(sys.executable).with_name("medtasks"), "launch", "--shards", "1", "--gpus", "0", "--cpus", "1"]
    line += ["--out", tmp_path / "run", "--", "--model", "medtasks-vllm", "--tasks", DIAGNOSIS, "--limit", "4"]
    line += ["--model_args", f"pretrained={tiny_model},vllm={vllm.path},concurrency=1"]
    with launched([*line, "--metadata", f"data_dir={sample(*SOURCES)}"], tmp_path / "log") as launch:
        wait_until(lambda: vllm.hangs() or launch.poll() is not None)
        vllm.script()
        cluster.call("scancel", "--signal=USR2", *cluster.jobs())
        assert launch.wait(600) == 0
    assert (len(vllm.starts()), read_run(tmp_path / "run").config["replies_reused"]) == (2, 2)
    assert vllm.has_ended()


def test_resources_that_the_cluster_lacks_are_explained(cluster, sample, tmp_path, capsys):
    arguments = ["--tasks", DIAGNOSIS, "--device", "cpu", "--metadata", f"data_dir={sample(*SOURCES)}"]
    refused = command(capsys, "launch", "--shards", 2, "--partition", "none", "--out", tmp_path, "--", *arguments)
    assert refused.code == 1
    assert "invalid partition" in refused.err.lower()
    assert not cluster.jobs()
    assert not list(tmp_path.rglob("*.pkl"))


def reporting_shard(folder):
    """A shard that, after a moment, writes down what Slurm says of its job."""

    class Reporting(Shard):  # a local class, which is pickled whole
        def __call__(self):
            line = 'sleep 2; scontrol show job "$SLURM_JOB_ID"'
            self.folder.write_text(subprocess.run(["sh", "-c", line], capture_output=True, text=True).stdout)

    return Reporting("shard", (), folder / "seen")


def test_what_launch_sets_beats_a_variable_and_other_variables_apply(cluster, tmp_path, monkeypatch):
    for name, value in {"JOB_NAME": "mine", "TIMELIMIT": "5", "PARTITION": "none", "ACCOUNT": "ward"}.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    shard = reporting_shard(tmp_path)
    Slurm(tmp_path, 9, None, sbatch_options(0, {"partition": "main"}, [])).run([shard])
    seen = shard.folder.read_text()
    assert {"TimeLimit=00:09:00", "Partition=main", "Account=ward", "CPUs/Task=2"} <= set(seen.split())
    assert "JobName=medtasks-" in seen


@pytest.mark.parametrize("by_variable", [False, True])
def test_jobs_are_awaited_on_the_cluster_that_they_were_sent_to(cluster, tmp_path, monkeypatch, by_variable):
    """Slurm's --clusters needs a database. These wrappers make the test's cluster "other", and the local one empty."""
    wrappers = {
        "sbatch": 'sed -i /--clusters=other/d "$1"; echo "$(env -u SBATCH_CLUSTERS {} "$1") on cluster other"',
        "squeue": '[ "$7" = --clusters=other ] || exit 0; echo "CLUSTER: other"; {} "${{@:1:6}}"',
    }
    for name, script in wrappers.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script.format(shutil.which(name))}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    if by_variable:
        monkeypatch.setenv("SBATCH_CLUSTERS", "other")
    shard = reporting_shard(tmp_path)
    Slurm(tmp_path, 9, None, {} if by_variable else {"clusters": "other"}).run([shard])
    assert "JobState=RUNNING" in shard.folder.read_text()


def test_the_example_script_passes_its_arguments_on(cluster, tmp_path, monkeypatch):
    (tmp_path / "lm_eval").write_text('#!/bin/sh\nprintf "%s\\n" "$HF_HUB_OFFLINE" "$@" > seen\n')
    (tmp_path / "lm_eval").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.chdir(tmp_path)
    small = ["--gres=none", "--mem=0", "--cpus-per-task=1"]
    assert "Submitted" in cluster.call("sbatch", *small, EXAMPLE, AWKWARD, "motor", f"{AWKWARD}/run", "--limit", "2")
    wait_until(lambda: not cluster.jobs(), 60)
    seen = (tmp_path / "seen").read_text().splitlines()
    assert seen[0] == "1"
    assert {f"pretrained={AWKWARD}", "motor", f"{AWKWARD}/run", "--limit"} <= set(seen)
