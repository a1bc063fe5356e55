import hashlib
import io
import random
import re
import shutil
import tarfile
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

import medtasks
from medtasks.core.errors import DataError
from medtasks.sources import fetching
from medtasks.sources.catalog import SOURCES, Source
from medtasks.sources.releases import Download, Hub
from tests.support.publishers import COMMIT, PASSWORD, SIGNATURE, contents, publishers, zipped
from tests.support.running import command, prepare

LARGE = random.Random(0).randbytes(3_000_000)


@pytest.fixture
def server(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100e9))
    with publishers(monkeypatch, tmp_path_factory.mktemp("home")) as state:
        state.source = lambda *names, **fields: Source(
            "x", "X", "open", "", "", route=tuple(Download(name, f"{state.url}/{name}", **fields) for name in names)
        )
        yield state


def tarred(files, kind=tarfile.REGTYPE):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.type = len(content), kind
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def ranges(server):
    return [(request.name, request.headers["Range"]) for request in server.asked]


@pytest.mark.slow
def test_a_busy_server_is_waited_for_and_a_cut_download_resumes(server, tmp_path):
    server.files, server.busy, server.cut = {"a": LARGE}, {"a": True}, {"a": 40 * 2**16}
    start = time.monotonic()
    fetching.fetch_route(tmp_path, server.source("a"))
    assert time.monotonic() - start >= 1
    assert ranges(server) == [("a", None), ("a", None), ("a", f"bytes={40 * 2**16}-")]
    assert contents(tmp_path) == {"x/a": LARGE}
    assert {request.headers["User-Agent"] for request in server.asked} == {f"medtasks/{medtasks.__version__}"}


@pytest.mark.parametrize("later", [LARGE, LARGE[::-1]], ids=["unchanged", "changed"])
def test_a_rerun_keeps_finished_files_and_never_joins_two_versions(server, tmp_path, monkeypatch, later):
    monkeypatch.setattr(fetching, "ATTEMPTS", 1)
    server.files, server.cut = {"a": b"first", "sub/b": LARGE}, {"sub/b": 2**16}
    with pytest.raises(DataError, match="Cannot download x: sub/b"):
        fetching.fetch_route(tmp_path, server.source("a", "sub/b"))
    assert not (tmp_path / "x").exists()
    server.files["sub/b"] = later
    fetching.fetch_route(tmp_path, server.source("a", "sub/b"))
    assert ranges(server) == [("a", None), ("sub/b", None), ("sub/b", "bytes=65536-")]
    assert contents(tmp_path) == {"x/a": b"first", "x/sub/b": later}


def test_interrupted_unpacking_is_done_again_from_the_archive_at_hand(server, tmp_path, monkeypatch):
    def interrupted(source, file):
        file.write(source.read(1))
        raise KeyboardInterrupt

    server.files, source = {"a.tgz": tarred({"./y/1": b"one"})}, server.source("a.tgz", unpack_to="in")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", interrupted)
        with pytest.raises(KeyboardInterrupt):
            fetching.fetch_route(tmp_path, source)
    fetching.fetch_route(tmp_path, source)
    assert contents(tmp_path) == {"x/in/y/1": b"one"}
    assert ranges(server)[1] == ("a.tgz", f"bytes={len(server.files['a.tgz'])}-")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (zipped({"../../../out": b"x"}), "not a path inside"),
        (tarred({"../../../out": b"x"}), "not a path inside"),
        (tarred({"link": b""}, tarfile.SYMTYPE), "a link"),
        (tarred({"1": b"x"})[:-4], "truncated"),
        (zipped({"1": b"x"})[:-30], "truncated"),
        (zipped({"1": bytes(10**7)}), "would grow"),
        (zipped({}), "no files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_refused_and_not_kept(server, tmp_path, body, message):
    server.files, source = {"a.zip": body}, server.source("a.zip", unpack_to="")
    with pytest.raises(DataError, match=message):
        fetching.fetch_route(tmp_path / "root", source)
    assert [path.name for path in [*tmp_path.iterdir(), *tmp_path.glob("root/*")]] == ["root", ".x.partial"]
    server.files = {"a.zip": zipped({"1": b"one"})}
    fetching.fetch_route(tmp_path / "root", source)
    assert contents(tmp_path) == {"root/x/1": b"one"}


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(("body", "message"), [(b"wrong", "its checksum"), (b"\n<!DOCTYPE html>Sign in", "A web page")])
def test_a_file_must_have_its_checksum(server, tmp_path, listed, body, message):
    server.files = {"a": body, "sums": f"{hashlib.sha256(b'right').hexdigest()} a\n".encode()}
    source = server.source("a", checksum=None if listed else f"md5:{hashlib.md5(b'right').hexdigest()}")
    source = replace(source, route=server.source("sums", lists_checksums=True).route * listed + source.route)
    with pytest.raises(DataError, match=message):
        fetching.fetch_route(tmp_path, source)
    server.files["a"] = b"right"
    fetching.fetch_route(tmp_path, source)
    assert (tmp_path / "x/a").read_bytes() == b"right"


def test_a_small_disk_is_refused_before_any_download(server, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=20e9))
    [outcome] = medtasks.fetch("nih_chestxray14", data_dir=tmp_path, mirror=server.url)
    assert re.search(r"needs 48.2 GB, and the disk of .* has 20.0 GB free", outcome.message)
    assert (outcome.state, server.asked) == ("failed", [])


def test_an_empty_linked_folder_is_filled_and_a_second_process_is_refused(server, tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "x").symlink_to(tmp_path / "disk")
    server.files = {"a": b"theirs"}
    with FileLock(tmp_path / ".disk.partial/lock"), pytest.raises(DataError, match="Another process"):
        fetching.fetch_route(tmp_path, server.source("a"))
    fetching.fetch_route(tmp_path, server.source("a"))
    assert contents(tmp_path / "disk") == {"a": b"theirs"}


def test_a_hub_data_set_comes_at_one_commit_with_the_users_token(server, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_mine")
    top = f"datasets/lab/set/resolve/{COMMIT}"
    server.files = {f"{top}/a/test.csv": b"1", f"{top}/images.zip": zipped({"i/1.png": b"2"}), f"{top}/large.bin": b"3"}
    fetching.fetch_route(tmp_path, replace(server.source(), route=(Hub("lab/set", COMMIT, ("*.csv", "*.zip")),)))
    assert contents(tmp_path) == {"x/a/test.csv": b"1", "x/i/1.png": b"2"}
    assert {request.headers["Authorization"] for request in server.asked} == {"Bearer hf_mine"}


@pytest.mark.slow
def test_crossmed_fills_an_empty_root_from_its_owners(server, sample, tmp_path, capsys, monkeypatch):
    names, root = ("chexpert", "siim_acr", "brats2020", "mosmed"), tmp_path / "root"
    chexpert, siim, brats, mosmed = (contents(sample(*names) / name) for name in names)
    training = {name: body for name, body in chexpert.items() if name.startswith("train/")}
    server.files = {
        "azure/CheXpert-v1.0 batch 1.zip": zipped({f"1/{n}": b for n, b in chexpert.items() if n not in training}),
        "azure/CheXpert-v1.0 batch 2.zip": zipped({n.replace("train/", "2/"): b for n, b in training.items()}),
        "kaggle/siim-acr-pneumothorax-segmentation": zipped(siim),
        "kaggle/mosmeddata-chest-ct-scans-with-covid19": zipped(mosmed),
    }
    server.cut = {"kaggle/mosmeddata-chest-ct-scans-with-covid19": 2**20 + 5}
    (tmp_path / "brats.zip").write_bytes(zipped(brats))

    def fetch(*flags):
        done = command(capsys, "data", "fetch", "crossmed", "--out", root, *flags)
        done.states = [line[:12].strip() for line in done.out.splitlines() if line[:1].strip()]
        assert "s3cr3t" not in done.out + done.err
        return done

    planned = fetch("--dry-run")
    assert (planned.code, planned.states, root.exists()) == (0, ["planned"] * 4, False)
    assert all(said in planned.out for said in ("471 GB", "Stanford AIMI", "No redistribution", "on Kaggle"))
    assert (fetch().states, server.asked) == (["needs you", "needs terms"] * 2, [])
    anonymous = fetch("--accept-terms")
    assert (anonymous.code, anonymous.states) == (1, ["needs you", "failed", "needs you", "fetched"])
    assert "needs your Kaggle account" in anonymous.out
    assert ranges(server)[-1][1] == f"bytes={2**20}-"

    monkeypatch.setenv("KAGGLE_USERNAME", "reader")
    monkeypatch.setenv("KAGGLE_KEY", "key")
    link = f"{server.url}/azure?sr=c&{SIGNATURE}"
    assert "SOURCE=LINK" in fetch("--from", link).err
    assert "HTTP 403" in fetch("--accept-terms", "--from", f"chexpert={link[:-1]}").out
    done = fetch("--accept-terms", "--from", f"chexpert={link}", f"brats2020={tmp_path / 'brats.zip'}")
    assert (done.code, done.states) == (0, ["fetched", "present", "fetched", "present"])
    assert sorted(path.name for path in root.iterdir()) == sorted(names)
    assert (root / "chexpert").stat().st_mode & 0o077 == 0
    assert not any(b"s3cr3t" in body for body in contents(root).values())
    fetched, written = (prepare("crossmed_zero_overlap", place, limit=6).setup for place in (root, sample(*names)))
    assert fetched.fingerprint == written.fingerprint


def test_given_archives_are_checked_added_and_never_replace_a_file(tmp_path):
    def fetch(**files):
        (tmp_path / "given.zip").write_bytes(zipped({name.replace("_", "."): body for name, body in files.items()}))
        return medtasks.fetch("chexpert", given=tmp_path / "given.zip", accept_terms=True, data_dir=tmp_path)[0]

    assert "have no valid.csv, valid." in fetch(train_csv=b"t").message
    assert not (tmp_path / "chexpert").exists()
    assert fetch(inner_zip=zipped({"valid.csv": b"v", "valid/1.jpg": b"1"})).state == "fetched"
    assert "is there already" in fetch(valid_csv=b"other").message
    assert contents(tmp_path / "chexpert") == {"train.csv": b"t", "valid.csv": b"v", "valid/1.jpg": b"1"}


@pytest.mark.skipif(not shutil.which("wget"), reason="wget is not installed")
@pytest.mark.slow
def test_mimic_gives_its_tables_and_then_only_the_tasks_images(server, sample, tmp_path, monkeypatch):
    files = contents(sample("mimic_cxr") / "mimic_cxr")
    reports = {name: body for name, body in files.items() if name.endswith(".txt")}
    server.files = {f"mimic_cxr/{name}": body for name, body in files.items()}
    server.files["mimic_cxr/mimic-cxr-reports.zip"] = zipped(reports)

    def fetch():
        return medtasks.fetch("motor_report_mimic_cxr", accept_terms=True, data_dir=tmp_path, mirror=server.url)[0]

    assert "PHYSIONET_USERNAME" in fetch().message
    monkeypatch.setenv("PHYSIONET_USERNAME", "reader")
    monkeypatch.setenv("PHYSIONET_PASSWORD", "wrong-s3cr3t")
    assert "s3cr3t" not in fetch().message
    monkeypatch.setenv("PHYSIONET_PASSWORD", PASSWORD)
    assert (done := fetch()).state == "fetched", done.message
    assert len(list(tmp_path.rglob("*.jpg"))) == len(prepare("motor_report_mimic_cxr", tmp_path).items) == 26
    assert all("medtasks/" in request.headers["User-Agent"] for request in server.asked)
    server.asked.clear()
    assert (fetch().state, server.asked) == ("present", [])


@pytest.mark.parametrize(("answer", "state"), [("y\n", "fetched"), ("\n", "needs terms")])
def test_terms_are_asked_at_a_terminal(server, tmp_path, capsys, monkeypatch, answer, state):
    server.files = {"mosmed/mosmed.zip": zipped({"studies/CT-0/study_0001.nii.gz": b"1"})}
    monkeypatch.setattr("sys.stdin", SimpleNamespace(isatty=lambda: True, readline=lambda: answer))
    done = command(capsys, "data", "fetch", "mosmed", "--out", tmp_path, "--mirror", server.url)
    assert SOURCES["mosmed"].terms in done.out.partition("[y/N]")[0]
    assert done.out.partition("[y/N] ")[2].startswith(state)


def test_the_command_goes_past_a_failure_and_what_it_fetches_runs(server, sample, tmp_path, capsys, monkeypatch):
    folder, (table, images) = sample("vqa_rad") / "vqa_rad", SOURCES["vqa_rad"].route
    server.files = {f"vqa_rad/{table.name}": (folder / table.name).read_bytes()}
    server.files[f"vqa_rad/{images.name}"] = zipped(contents(folder / "VQA_RAD Image Folder"))
    monkeypatch.setitem(SOURCES, "vqa_rad", replace(SOURCES["vqa_rad"], route=(replace(table, checksum=None), images)))
    done = command(capsys, "data", "fetch", "slake,vqa_rad", "--out", tmp_path, "--mirror", server.url, "--quiet")
    assert (done.code, "HTTP 404" in done.out, SOURCES["slake"].where in done.out, done.err) == (1, True, True, "")
    assert prepare("multimed_vqa", tmp_path).setup.facts["sets"] == {"vqa_rad": 16}
    assert "holds the sample" in medtasks.fetch("vqa_rad", data_dir=folder.parent)[0].message


@pytest.mark.parametrize(("source", "message"), [("vqa-rad", "Did you mean 'vqa_rad'"), ("vqa_rad", "No data root")])
def test_a_mistaken_command_downloads_nothing(server, capsys, source, message):
    assert message in command(capsys, "data", "fetch", source, "--mirror", server.url).err
    assert server.asked == []


def test_the_routes_are_well_formed_and_every_source_is_documented():
    page = (Path(__file__).parents[2] / "docs/reference/sources.md").read_text()
    assert [name for name in SOURCES if f"`{name}`" not in page] == []
    for download in (step for source in SOURCES.values() for step in source.route if isinstance(step, Download)):
        assert download.url.startswith("https://")
        assert download.checksum is None or re.fullmatch("[0-9a-f]{64}|md5:[0-9a-f]{32}", download.checksum)


def test_the_second_version_of_brain_tumor_mri_is_named(sample, tmp_path):
    image = next((sample("brain_tumor_mri") / "brain_tumor_mri").rglob("*.jpg"))
    for number in range(1600):
        folder = tmp_path / "brain_tumor_mri/Testing" / ("glioma", "meningioma", "notumor", "pituitary")[number % 4]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.jpg").symlink_to(image)
    assert "it is version 2" in str(prepare("multimed_brain_tumor", tmp_path, limit=1).setup.warnings)


def test_a_training_export_with_embed_states_its_rule_on_weights(sample, tmp_path):
    root = sample("med_mim", "embed", "mimic_cxr", "lumiere", "pmc_15m")
    medtasks.export("med_mim_temporal", out=tmp_path / "out", split="train", data_dir=root)
    assert "forbids releasing weights" in (tmp_path / "out/TERMS.txt").read_text()


def test_medevalkit_s_hub_sets_are_fetched_at_their_commits_and_run(server, sample, tmp_path, monkeypatch):
    names = "pmc_vqa", "omnimedvqa", "medxpertqa", "mmmu"
    pmc, omni, xpert, mmmu = (contents(sample(*names) / name) for name in names)
    served = {
        "pmc_vqa": pmc | {"images_2.zip": zipped({n: b for n, b in pmc.items() if n.startswith("figures/")})},
        "omnimedvqa": {"OmniMedVQA.zip": zipped(omni)},
        "medxpertqa": xpert | {"images.zip": zipped({n: b for n, b in xpert.items() if n.startswith("images/")})},
        "mmmu": mmmu | {"Art/test-00000-of-00001.parquet": b"another subject"},
    }
    for name, files in served.items():
        top = f"datasets/{SOURCES[name].route[0].repository}/resolve/{COMMIT}"
        server.files |= {f"{top}/{file}": body for file, body in files.items()}
    server.files["key"], key = mmmu["answer.json"], Download("answer.json", f"{server.url}/key")
    monkeypatch.setitem(SOURCES, "mmmu", replace(SOURCES["mmmu"], route=(SOURCES["mmmu"].route[0], key)))
    tasks = [f"medevalkit_{name}" for name in ("pmc_vqa", "omnimedvqa", "medxpertqa_mm", "mmmu_med")]
    assert [each.state for each in medtasks.fetch(tasks, accept_terms=True, data_dir=tmp_path)] == ["fetched"] * 4
    listed = [request.name.rpartition("/")[2] for request in server.asked if request.name.startswith("api/")]
    assert listed == [SOURCES[name].route[0].revision for name in names]
    assert [contents(tmp_path / name) for name in names] == [pmc, omni, xpert, mmmu]
    assert len(medtasks.fetch("medevalkit", dry_run=True)) == 7


def test_an_own_task_names_a_hub_data_set(server, sample, tmp_path):
    files, top = contents(sample("path_vqa") / "path_vqa"), f"datasets/lab/slides/resolve/{COMMIT}"
    server.files = {f"{top}/data/test-{n}.parquet": body for n, body in enumerate(list(files.values())[:2])}
    address, task = f"hf://datasets/lab/slides@{COMMIT}", tmp_path / "slides.yaml"
    arguments = "{table: test-*.parquet, image_column: image, question_column: question, answer_column: answer}"
    task.write_text(
        f"task: slides\nmedtasks:\n  hooks: questions.QuestionTable\n  sources: [{address}]\n  arguments: {arguments}"
    )
    with pytest.raises(DataError, match=f"data fetch {address}"):
        prepare(task, tmp_path)
    assert medtasks.fetch(str(task), data_dir=tmp_path)[0].state == "fetched"
    assert medtasks.fetch(address, data_dir=tmp_path)[0].state == "present"
    assert [item.private for item in prepare(task, tmp_path).items] == [True] * 16
    with pytest.raises(medtasks.MedtasksError, match="40 digits"):
        medtasks.fetch("hf://datasets/lab/slides", data_dir=tmp_path)
