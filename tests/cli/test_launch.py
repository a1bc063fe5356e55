"""All of `medtasks launch` but the processes: here a job calls the harness in this one, with a scripted model."""

import json
import shlex
import shutil
from contextlib import suppress
from types import SimpleNamespace

import pytest
import yaml
from filelock import FileLock
from PIL import Image

from medtasks.cluster.jobs import Local
from medtasks.core.folders import TASKS
from medtasks.harness.command_line import read_arguments
from medtasks.runs.storage import read_run
from tests.support.launching import AWKWARD, DIAGNOSIS
from tests.support.models import oracle
from tests.support.running import command, evaluate, prepare
from tests.support.servers import stub


@pytest.fixture
def root(sample, tmp_path, monkeypatch):
    shutil.copytree(sample("nih_chestxray14") / "nih_chestxray14", tmp_path / "data/nih_chestxray14")
    monkeypatch.setenv("MEDTASKS_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def jobs(monkeypatch, root):
    """`.ran` lists the shards that were run. Those in `.failing` stop after writing half of their files."""
    jobs = SimpleNamespace(ran=[], failing=set())

    def lm_eval(arguments):
        settings = read_arguments(arguments)
        jobs.ran.append(settings["metadata"]["shard"])
        passed = {"model_args": settings["model_args"], "fewshot_random_seed": settings["seed"][3]}
        evaluate(oracle(), settings["tasks"], root, settings["metadata"], settings["output_path"], **passed)
        if jobs.ran[-1] in jobs.failing:
            next(root.parent.rglob(".*/samples_*")).unlink()

    def run(runner, shards):
        for each in shards:
            each.started(
                SimpleNamespace(job_id="1", paths=SimpleNamespace(stdout=runner.logs / f"{each.folder.name}.out"))
            )
            with suppress(Exception):
                each()

    monkeypatch.setattr("medtasks.cluster.jobs.run_lm_eval", lm_eval)
    monkeypatch.setattr(Local, "run", run)
    return jobs


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def launch(capsys, jobs, out):
    def run(*lm_eval, flags=("--local",), tasks=DIAGNOSIS):
        arguments = ["--tasks", tasks, "--device", "cpu", *lm_eval]
        return command(capsys, "launch", "--shards", 2, "--out", out, *flags, "--", *arguments)

    return run


def test_a_rerun_does_only_the_failed_shard_and_then_nothing(launch, jobs, out):
    jobs.failing = {"1/2"}
    failed = launch()
    assert failed.code == 1
    assert f"shard 1/2: see {out}/launch/logs/shard_1.out" in failed.err
    assert not list(out.glob("results_*"))
    jobs.failing = set()
    done, again = launch(), launch()
    assert jobs.ran == ["0/2", "1/2", "1/2"]
    assert (done.code, again.code, again.out) == (0, 0, done.out)
    assert read_run(out).results[DIAGNOSIS]["auroc"] == 1


def test_a_damaged_shard_is_run_again(launch, jobs, out):
    launch()
    next(out.glob("launch/shard_0/samples_*")).write_text("")
    assert launch().code == 0
    assert jobs.ran == ["0/2", "1/2", "0/2"]


def test_each_seed_is_a_run(launch, out):
    assert launch(flags=["--local", "--seeds", "1,2"]).code == 0
    assert [read_run(out / f"seed_{seed}").tasks[DIAGNOSIS].setup.options["seed"] for seed in (1, 2)] == [1, 2]


def test_other_arguments_weights_or_data_are_refused_before_any_job(launch, jobs, root, tmp_path):
    (weights := tmp_path / "model/weights").parent.mkdir()
    weights.write_text("first")
    model = ["--model_args", f"pretrained={weights.parent}"]
    jobs.failing = {"1/2"}
    launch(*model)
    assert "differs in: limit" in launch(*model, "--limit", 3).err
    assert "differs in: shards" in launch(*model, flags=["--local", "--shards", 3]).err
    Image.new("L", (64, 64)).save(prepare(DIAGNOSIS, root, shard="0/2").items[0].images[0].files[0])
    assert "had other files" in launch(*model).err
    weights.write_text("trained further")
    assert "differs in: the model's files" in launch(*model).err
    assert jobs.ran == ["0/2", "1/2"]


def test_a_shard_that_ran_out_of_memory_can_be_run_again_with_less(launch, jobs):
    jobs.failing = {"1/2"}
    launch("--model_args", "model=m,gpu_memory_utilization=0.9", "--batch_size", 8)
    jobs.failing = set()
    assert "differs in: model_args" in launch("--model_args", "model=m,dtype=float16").err
    assert "differs in: model_args" in launch("--model_args", "model=m,seed=1").err
    assert launch("--model_args", "model=m,max_num_seqs=4", "--batch_size", 2).code == 0
    assert jobs.ran == ["0/2", "1/2", "1/2"]


def test_arguments_can_be_corrected_when_every_shard_failed(launch, jobs):
    jobs.failing = {"0/2", "1/2"}
    assert launch("--model_args", "pretrained=tpyo").code == 1
    jobs.failing = set()
    assert launch("--model_args", "pretrained=typo").code == 0


def test_a_key_is_neither_shown_nor_saved_for_others_and_may_change(launch, out):
    assert "s3cret" not in launch("--model_args", "model=m,api_key=s3cret", flags=["--local", "--dry-run"]).out
    launch("--model_args", "model=m,api_key=s3cret")
    assert not [path for path in (*out.glob("*.json*"), out / "launch/plan.json") if "s3cret" in path.read_text()]
    assert (out / "launch").stat().st_mode & 0o077 == 0
    assert launch("--model_args", "api_key=renewed", "model=m").code == 0


def test_a_folder_in_other_use_is_refused(launch, jobs, out):
    (out / "launch").mkdir(parents=True)
    with FileLock(out / "launch/launch.lock"):
        assert "Another `medtasks launch` is at work" in launch().err
    (out / "notes.txt").touch()
    assert "is not empty" in launch().err
    assert not jobs.ran


def test_the_judge_is_checked_before_any_job_and_by_no_shard(launch, jobs, sample):
    def judged_by(server):
        options = [f"data_dir={sample('gemex', 'mimic_cxr')}", f"judge_url={server.url}", "judge_model=stub"]
        return launch("--metadata", *options, tasks="gemex_open")

    with stub(lambda _: (401, {}, "{}")) as server:
        assert "judge" in judged_by(server).err
    assert not jobs.ran
    jobs.failing = {"1/2"}  # so that no merge asks for verdicts
    with stub(lambda _: "Hello") as server:
        assert "1 of 2 shards did not finish" in judged_by(server).err
    assert len(server.requests) == 1


def test_a_dry_run_prints_each_job_and_writes_nothing(launch, jobs, out):
    given = ["--model_args", f"pretrained={AWKWARD}", "--metadata", "control=blind", "--use_cache", "replies"]
    printed = launch(*given, flags=["--local", "--dry-run"]).out
    lines = [shlex.split(line) for line in printed.splitlines() if not line.startswith("#")]
    assert [line[5:11] for line in lines] == [given, given]
    read = [read_arguments(line[1:]) for line in lines]
    assert [(each["metadata"]["shard"], each["metadata"]["control"], each["use_cache"]) for each in read] == [
        ("0/2", "blind", "replies_seed1234_shard0"),
        ("1/2", "blind", "replies_seed1234_shard1"),
    ]
    assert not jobs.ran
    assert not out.exists()


def test_options_in_a_config_file_reach_the_shards(launch, out, tmp_path):
    (tmp_path / "config.yaml").write_text(yaml.dump({"metadata": {"control": "blind"}}))
    assert launch("--config", tmp_path / "config.yaml").code == 0
    assert read_run(out).tasks[DIAGNOSIS].setup.options["control"] == "blind"


def test_a_task_under_the_include_path_is_found(launch, tmp_path):
    (tmp_path / "own.yaml").write_text((TASKS / f"motor/{DIAGNOSIS}.yaml").read_text().replace(DIAGNOSIS, "own"))
    (tmp_path / "other.yaml").write_text("task: of_another_suite")
    assert launch("--include_path", tmp_path, tasks="own", flags=["--local", "--dry-run"]).code == 0


@pytest.mark.parametrize(
    ("flags", "lm_eval", "asked"),
    [
        ([], [], "--time=240 --cpus-per-task=2"),
        ([], ["--device", "cuda"], "--time=240 --gres=gpu:1 --cpus-per-task=8"),
        ([], ["--device", "cuda", "--model", "local-chat-completions"], "--time=240 --cpus-per-task=2"),
        (
            ["--sbatch", "gres=gpu:h100:2", "exclusive"],
            ["--device", "cuda"],
            "--time=240 --gres=gpu:h100:2 --exclusive --cpus-per-task=16",
        ),
        (["--gpus", 2, "--minutes", 9, "--mem", "8G"], [], "--time=9 --gres=gpu:2 --mem=8G --cpus-per-task=16"),
        (["--cpus", 3], ["--device", "cuda"], "--time=240 --gres=gpu:1 --cpus-per-task=3"),
        (
            [],
            ["--device", "cuda", "--model_args", "tensor_parallel_size=2,data_parallel_size=2"],
            "--time=240 --gres=gpu:4 --cpus-per-task=32",
        ),
    ],
)
def test_slurm_is_asked_for_a_gpu_unless_the_model_needs_none(launch, monkeypatch, flags, lm_eval, asked):
    monkeypatch.setattr(shutil, "which", lambda _: "sbatch")
    assert launch(*lm_eval, flags=[*flags, "--dry-run"]).out.splitlines()[0].endswith(f"with {asked}")


@pytest.mark.parametrize("option", ["array=0-9", "qos=a\necho", "Qos high"])
def test_an_sbatch_option_stays_one_option(launch, monkeypatch, option):
    monkeypatch.setattr(shutil, "which", lambda _: "sbatch")
    assert "sbatch" in launch(flags=["--sbatch", option, "--dry-run"]).err


@pytest.mark.parametrize(
    ("flags", "lm_eval", "message"),
    [
        ([], ["--tasks", "motor_diagnosis_chestxray"], "Did you mean"),
        ([], ["--metadata", "controll=blind"], "Did you mean 'control'"),
        ([], ["--metadata", "control=deaf"], "control='deaf'"),
        ([], ["--metadata", "data_dir=nowhere"], "is not a folder"),
        ([], ["--metadata", "shard=0/2"], "sets the option `shard` itself"),
        ([], ["--metadata", "{broken"], "Invalid JSON"),
        ([], ["--output_path", "elsewhere"], "--out"),
        ([], ["--samples", json.dumps({DIAGNOSIS: [0]})], "Use --limit"),
        ([], ["--no_such_flag"], "unrecognized arguments"),
        (["--seeds", 1], ["--seed", 2], "--seeds sets the seed"),
        (["--shards", 0], [], "1 or more"),
        (["--shards", 10**9], [], "at most 1,000 jobs"),
        (["--out", "50%j"], [], "has a % in it"),
    ],
)
def test_mistakes_are_named_before_any_job(launch, jobs, out, flags, lm_eval, message):
    refused = launch(*lm_eval, flags=["--local", *flags])
    assert refused.code
    assert message in refused.err
    assert not jobs.ran
    assert not out.exists()
