"""A run may come from anyone, so its pictures are drawn only from the reader's own data."""

import io
import shutil
from dataclasses import replace

import pyarrow
import pytest
from PIL import Image
from pyarrow import parquet

from medtasks import write_report
from medtasks.core.folders import cache_folder
from medtasks.core.images import ImageRef
from medtasks.report.pictures import Omission, Pictures
from medtasks.sources.questions import read_parquet
from medtasks.sources.root import SAMPLE_MARK, DataRoot
from tests.support.report import shareable
from tests.support.results import quiz, run_of
from tests.support.running import answered, prepare
from tests.support.tables import table_task

SETUP = quiz([True]).setup.model_copy(update={"sources": {"vqa_rad": "open", "mimic_cxr": "credentialed"}})


def saved(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 8), "red").save(path)
    return path


def png(shade):
    Image.new("L", (8, 8), shade).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def film(path):
    return ImageRef("images.load_image", (path,))


def drawn(root, ref, restricted=False):
    [found] = Pictures(DataRoot(root), restricted, cache_folder("pictures")).addresses([(ref, SETUP, None)])
    return found if isinstance(found, Omission) else found.startswith("data:image/webp")


@pytest.fixture
def root(tmp_path):
    saved(tmp_path / "root/vqa_rad/a.png")
    saved(tmp_path / "private/b.png")
    return tmp_path / "root"


def test_only_files_under_the_readers_root_are_drawn(root):
    assert drawn(root, film(root / "vqa_rad/a.png")) is True
    assert drawn(None, film(root / "vqa_rad/a.png")) == Omission.NO_ROOT
    for path in "../private/b.png", "vqa_rad/../../private/b.png", "vqa_rad/absent.png", f"{'n' * 300}/b.png":
        assert drawn(root, film(root / path), restricted=True) == Omission.ELSEWHERE
    assert drawn(root, film(root.parent / "private/b.png"), restricted=True) == Omission.ELSEWHERE
    assert drawn(root, film(saved(root.parent / "root2/vqa_rad/c.png"))) == Omission.ELSEWHERE


def test_a_source_may_be_a_link_and_the_root_a_roundabout_path(root):
    (root / "own").symlink_to(root.parent / "private")
    assert drawn(root, film(root / "own/b.png"), restricted=True) is True
    assert drawn(root.parent, film(root / "vqa_rad/a.png")) is True
    roundabout = root / ".." / "root"
    assert drawn(roundabout, film(roundabout / "vqa_rad/a.png")) is True


def test_a_run_from_another_root_finds_its_pictures_unless_one_is_the_sample(root):
    theirs = film(root.parent / "vqa_rad/elsewhere/vqa_rad/a.png")
    assert drawn(root, theirs) is True
    (root / "vqa_rad" / SAMPLE_MARK).touch()
    assert drawn(root, theirs) == Omission.OTHER_DATA


@pytest.mark.parametrize("control", ["none", "swap", "corrupt"])
def test_another_file_of_the_same_name_is_left_out(tmp_path, control):
    task = table_task(tmp_path / "a", "image,answer\n0,yes\n1,no\n", kind="short_answer", question="Is it?")
    run = run_of(answered(prepare(task, tmp_path / "a", control=control), lambda item: "yes"))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    saved(tmp_path / "b/mine/0.png")
    for root, pictures in ("a", 2), ("b", 1):
        [page, *_] = write_report(run, tmp_path / f"{root}.html", include_restricted=True, data_dir=tmp_path / root)
        assert page.read_text().count("data:image/webp") == pictures


@pytest.mark.parametrize("read_under", ["theirs", "own"])
def test_a_release_s_other_file_is_left_out_among_many_pictures_too(root, monkeypatch, read_under):
    monkeypatch.setattr("medtasks.report.pictures.MOST_IN_THE_PAGE", 0)
    theirs, own = film(root.parent / "theirs/vqa_rad/a.png"), film(root / "vqa_rad/a.png")
    pictures, read = Pictures(DataRoot(root), False, root / "pictures"), {"theirs": theirs, "own": own}[read_under]
    same, other = pictures.addresses([(read, SETUP, own.files_digest()), (read, SETUP, "another file's")])
    assert (isinstance(same, Omission), isinstance(other, Omission)) == (False, True)


def test_a_run_with_no_hashes_shows_a_users_own_files_only_where_it_read_them(root):
    setup, pictures = (
        SETUP.model_copy(update={"sources": {"own": "own"}}),
        Pictures(DataRoot(root), True, root / "pictures"),
    )
    paths = saved(root / "own/a.png"), root.parent / "theirs/own/a.png"
    own, other = pictures.addresses([(film(path), setup, None) for path in paths])
    assert (own[:5], other) == ("data:", Omission.OTHER_FILE)


def test_the_terms_are_those_of_the_readers_source(root):
    ref = film(saved(root / "mimic_cxr/c.png"))
    assert (drawn(root, ref), drawn(root, ref, restricted=True)) == (Omission.RESTRICTED, True)


@pytest.mark.slow
def test_a_cached_picture_is_drawn_only_if_the_readers_parquet_files_hold_it(root):
    rows = [{"question": "Is it?", "answer": "no", "image": {"bytes": png(0)}}]
    parquet.write_table(pyarrow.Table.from_pylist(rows), root / "vqa_rad/test.parquet")
    [asked] = read_parquet(root / "vqa_rad", "test")
    shutil.rmtree(cache_folder("parquet_images"))
    assert drawn(root, film(asked.path)) is True
    assert drawn(root, film(saved(asked.path.with_name("other.png")))) == Omission.ELSEWHERE


def test_the_images_in_a_users_parquet_file_are_shown(report, tmp_path):
    rows = [{"scan": {"bytes": png(shade)}, "answer": "no"} for shade in range(3)]
    task = table_task(tmp_path, "", table="t.parquet", kind="short_answer", question="Is it?", image_column="scan")
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "mine/t.parquet")
    run = run_of(answered(prepare(task, tmp_path), lambda item: "yes"))
    shutil.rmtree(cache_folder("parquet_images"))
    assert [report(run, restricted=each, data_dir=tmp_path).page.count("image/webp") for each in (True, False)] == [
        3,
        0,
    ]


@pytest.mark.slow
def test_mmmu_s_pictures_are_shown(report, sample):
    run = run_of(answered(prepare("medevalkit_mmmu_med", sample("mmmu"), limit=2), lambda item: "A"))
    assert report(run, data_dir=sample("mmmu")).page.count("image/webp") == 2


@pytest.mark.parametrize(
    ("picture", "parameters"),
    [
        ("images.unknown", {}),
        ("images.load_image", {"colour": "red"}),
        ("letterbox.letterbox", {"side": 10**5}),
        ("letterbox.letterbox", {"side": "100000"}),
        ("letterbox.letterbox", {"side": -1}),
        ("corruption.corrupted", {"original": "letterbox.letterbox", "parameters": {"side": 10**5}, "seed": 1}),
        ("corruption.corrupted", {"original": "images.load_image", "parameters": {}, "seed": -1}),
        ("masks.mask_panel", {"index": None, "masks": []}),
    ],
)
def test_a_picture_that_cannot_be_drawn_is_an_omission(root, picture, parameters):
    assert drawn(root, ImageRef(picture, (root / "vqa_rad/a.png",), parameters)) == Omission.UNDRAWABLE


def test_a_file_cannot_be_named_as_a_keyword(root):
    ref = ImageRef("images.load_image", (), {"path": str(root.parent / "private/b.png")})
    assert drawn(root, ref) == Omission.UNDRAWABLE


def test_the_page_counts_what_it_leaves_out_and_never_uses_the_runs_own_root(report, root, monkeypatch, capsys):
    task = quiz([True] * 3, data_dir=str(root.parent))
    task = shareable(task, images=(film(root / "vqa_rad/a.png"), film(root.parent / "private/b.png")))
    run = run_of(replace(task, setup=task.setup.model_copy(update={"sources": SETUP.sources})))
    assert "leaves out 6 pictures: no data root is set" in report(run).page
    monkeypatch.setenv("MEDTASKS_DATA", str(root))
    written = report(run)
    assert written.page.count("data:image/webp") == 3
    said = written.page, capsys.readouterr().err
    assert all("leaves out 3 pictures: the file is not under your" in text for text in said)
    assert str(root.parent) not in written.everything
