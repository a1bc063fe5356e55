import gzip
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from random import Random

import nibabel
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from medtasks.core.errors import DataError
from medtasks.core.images import ImageRef
from medtasks.media import load_image, render
from medtasks.media.images import check_file

NOISE = np.random.default_rng(0).integers(0, 256, (48, 64), dtype=np.uint8)
NAMES = ["a.png", "a.jpg", "a.tif", "a.bmp", "a.gif", "a.webp", "a.jp2", "a.nii", "a.nii.gz"]


def written(path):
    if ".nii" in path.name:
        nibabel.save(nibabel.Nifti1Image(NOISE.reshape(16, 16, 12), np.eye(4)), path)
    else:
        Image.fromarray(NOISE).save(path)
    return path


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, rows):
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_eight_bit_grey_levels_are_kept(tmp_path, mode):
    Image.fromarray(NOISE).convert(mode).save(tmp_path / "a.png")
    shown = render(ImageRef.of(load_image, tmp_path / "a.png"))
    assert shown.mode == "RGB"
    assert (np.asarray(shown) == NOISE[..., None]).all()


@pytest.mark.parametrize(("name", "kind"), [("a.png", "<u2"), ("a.tif", ">u2"), ("a.tif", "<i4"), ("a.tif", "<f4")])
@pytest.mark.parametrize("step", [300, 1365, 20_000])
def test_deep_images_are_stretched_not_clipped(tmp_path, name, kind, step):
    Image.fromarray((np.array([[0, 1, 2, 3]]) * step + 500).astype(kind)).save(tmp_path / name)
    assert np.asarray(load_image(tmp_path / name))[0, :, 0].tolist() == [0, 85, 170, 255]


def test_transparent_pixels_are_black(tmp_path):
    Image.fromarray(np.array([[[255, 255, 255, 0], [90, 80, 70, 255]]], np.uint8)).save(tmp_path / "a.png")
    assert np.asarray(load_image(str(tmp_path / "a.png"))).tolist() == [[[0, 0, 0], [90, 80, 70]]]


def test_exif_orientation_is_applied(tmp_path):
    image, exif = Image.new("L", (32, 16)), Image.Exif()
    image.paste(255, (0, 0, 8, 8))
    exif[0x0112] = 6  # turn clockwise, which takes the top left corner to the top right
    image.save(tmp_path / "a.jpg", exif=exif)
    shown = load_image(tmp_path / "a.jpg")
    assert shown.size == (16, 32)
    assert shown.getpixel((12, 4))[0] > 240


def test_metadata_does_not_follow_the_picture(tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_text("Patient", "1234")
    Image.fromarray(NOISE).save(tmp_path / "a.png", pnginfo=text)
    assert load_image(tmp_path / "a.png").info == {}


@pytest.mark.parametrize("reader", [load_image, check_file])
@pytest.mark.parametrize("name", NAMES)
def test_missing_empty_and_truncated_files_are_named(tmp_path, name, reader):
    with pytest.raises(DataError, match=f"{name} is missing"):
        reader(tmp_path / name)
    path = written(tmp_path / name)
    reader(path)
    whole = path.read_bytes()
    for content, fault in [(whole[: len(whole) // 2], "truncated"), (b"<html>Sign in", "truncated"), (b"", "empty")]:
        path.write_bytes(content)
        with pytest.raises(DataError, match=f"{name} is {fault}"):
            reader(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_file_that_passes_the_check_loads(tmp_path, name):
    path, random = written(tmp_path / name), Random(name)
    whole, refused = path.read_bytes(), 0
    for attempt in range(60):
        damaged = bytearray(whole)
        damaged[attempt and random.randrange(min(len(whole), random.choice([60, 400, 5000])))] ^= 0x11
        path.write_bytes(damaged)
        try:
            check_file(path)
        except DataError:
            refused += 1
        else:
            assert load_image(path).mode == "RGB"
    assert refused or name == "a.nii"  # which has no checksum, and a header that nibabel mends


def test_a_wrong_gzip_checksum_is_found(tmp_path):
    packed = bytearray(gzip.compress(written(tmp_path / "a.nii").read_bytes() + bytes(100_000)))
    packed[-8] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(packed)
    with pytest.raises(DataError, match="corrupt"):
        check_file(tmp_path / "a.nii.gz")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("reader", [load_image, check_file])
@pytest.mark.parametrize("side", [9_000, 10_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side, reader):
    (tmp_path / "a.png").write_bytes(png(side, side, b""))
    with pytest.raises(DataError, match="limit of 80,000,000 pixels"):
        reader(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["a.h5ad", "a.h5", "a.edf", "a.npz", "a.parquet", "a.pdb", "a.cif", "a.csv"])
def test_other_files_need_only_exist(tmp_path, name):
    with pytest.raises(DataError, match="missing"):
        check_file(tmp_path / name)
    (tmp_path / name).write_text("anything")
    check_file(tmp_path / name)


def test_checks_run_side_by_side(tmp_path):
    paths = [written(tmp_path / name) for name in NAMES] + [tmp_path / "absent.png"]
    with ThreadPoolExecutor(8) as pool:
        failed = [job.exception() is not None for job in [pool.submit(check_file, path) for path in paths * 5]]
    assert failed == ([False] * len(NAMES) + [True]) * 5
