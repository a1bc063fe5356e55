"""Samples of the sources that ask questions about images."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from PIL import Image

from medtasks.core.files import write_text
from medtasks.core.hashing import stable_random
from medtasks.core.item import IMAGE_MARK
from medtasks.media.decoding import stretched, windowed
from medtasks.sources.med_mim import FILES, TRAINING_FILES, Part
from medtasks.sources.samples import chest, writes
from medtasks.sources.samples.anatomy import brain_mri, chest_ct, radiograph
from medtasks.sources.samples.drawings import odir_patients
from medtasks.sources.samples.scans import embed_patients, lumiere_patients


@dataclass(frozen=True, eq=False)
class Scene:
    image: Image.Image
    organ: str
    questions: tuple[tuple[str, str], ...]  # each with its answer


def scene(seed: str, number: int) -> Scene:
    """A chest, a head and an abdomen in turn. No two seeds have the same pixels."""
    random = stable_random(seed)
    organ, modality = (("chest", "x-ray"), ("head", "MRI"), ("abdomen", "CT"))[number % 3]
    if organ == "chest":
        image = radiograph(seed).image
    elif organ == "head":
        image = Image.fromarray(stretched(brain_mri()[random.randrange(5, 11)]))
    else:
        image = Image.fromarray(windowed(chest_ct()[random.randrange(5)], -160, 240))
    guess = modality if number % 2 else random.choice([other for other in ("x-ray", "MRI", "CT") if other != modality])
    questions = (
        (f"Was this image made by {guess}?", "yes" if guess == modality else "no"),
        ("Which part of the body is shown?", organ),
        ("What is the imaging modality?", modality),
    )
    image = image.resize((256, 256), Image.Resampling.BICUBIC)
    return Scene(image.rotate(random.uniform(-5, 5), Image.Resampling.BICUBIC), organ, questions)


_RAD_IMAGES = tuple(f"synpic{number}.jpg" for number in range(1001, 1017))


@writes("vqa_rad")
def _vqa_rad(folder: Path) -> None:
    """Sixteen images of three organs. As in the release, an image has both training and test questions."""
    (folder / "VQA_RAD Image Folder").mkdir(parents=True, exist_ok=True)
    rows: list[dict[str, object]] = []
    for number, name in enumerate(_RAD_IMAGES):
        shown = scene(name, number)
        shown.image.save(folder / "VQA_RAD Image Folder" / name)
        for turn, (question, answer) in enumerate(shown.questions):
            rows.append(
                {
                    "qid": len(rows),
                    "phrase_type": "test_freeform" if (number // 3 + turn) % 3 == 0 else "freeform",
                    "image_case_url": f"https://example.org/case?id={number}",
                    "image_name": name,
                    "image_organ": {"chest": "CHEST", "head": "HEAD", "abdomen": "ABD"}[shown.organ],
                    "question": question,
                    "answer": answer,
                    "answer_type": "CLOSED" if answer in ("yes", "no") else "OPEN",
                }
            )
    write_text(folder / "VQA_RAD Dataset Public.json", json.dumps(rows, indent=1))


_LOCATIONS = {"chest": "Lung", "head": "Brain_Tissue", "abdomen": "Abdomen"}


@writes("slake")
def _slake(folder: Path) -> None:
    """Twelve images, three of them tested, each with a Chinese question that the reader leaves out."""
    for split, numbers in {"test": range(3), "train": range(3, 9), "validate": range(9, 12)}.items():
        rows = []
        for number in numbers:
            name = f"xmlab{number}/source.jpg"
            shown, path = scene(name, number), folder / "imgs" / name
            path.parent.mkdir(parents=True)
            shown.image.save(path)
            for question, answer in (*shown.questions, ("这是医学图像吗?", "是的")):
                rows.append(
                    {
                        "img_name": name,
                        "question": question,
                        "answer": answer,
                        "q_lang": "en" if question.isascii() else "zh",
                        "location": _LOCATIONS[shown.organ],
                        "answer_type": "CLOSED" if answer in ("yes", "no", "是的") else "OPEN",
                    }
                )
        write_text(folder / f"{split}.json", json.dumps(rows, indent=1))


_FIGURES = tuple(f"{30_000_001 + number}_F1.jpg" for number in range(9))


@writes("pmc_15m")
def _pmc_15m(folder: Path) -> None:
    """Nine figures, named as LLaVA-Med's script names those that it downloads."""
    (folder / "images").mkdir()
    for number, name in enumerate(_FIGURES):
        scene(name, number).image.save(folder / "images" / name)


Rows = Iterator[dict[str, Any]]

_NTH = ("the first image", "the second image", "the third image")


@writes("med_mim")
def _med_mim(folder: Path) -> None:
    """Closed and open questions about the samples of Med-MIM's six image sources."""
    parts: dict[Part, Sequence[Rows]] = {
        "temporal": (_growth(2), _new_mass()),
        "reasoning": (_assessment(),),
        "comparison": (_chest_change("test"), _growth(1)),
        "coreference": (_first_mass(), _largest()),
        "odir": (_eyes(),),
        "rad": (_organs(),),
    }
    for part, sets in parts.items():
        _write_rows(folder / "Benchmark_Dataset" / FILES[part], chain(*sets))
    training = (_new_mass(True), _assessment(True), _chest_change("train"), _first_mass(True), _composed())
    for file, rows in zip(chain(*TRAINING_FILES.values()), training, strict=True):
        _write_rows(folder / "Instruction_Dataset" / file, rows)


def _write_rows(path: Path, rows: Rows) -> None:
    write_text(
        path,
        json.dumps([{"id": f"sample-{n // 2}", **row, "source": "sample"} for n, row in enumerate(rows)], indent=1),
    )


def _asked(n: int, images: Sequence[str], question: str, options: Sequence[str], right: int) -> Rows:
    """The question with its options and, for every third patient, without them too."""
    listed = "".join(f"\n{letter}: {text}" for letter, text in zip("ABCD", options, strict=False))
    turns = [(f"{question}{listed}\n", f"{'ABCD'[right]}: {options[right]}")]
    if n % 3 == 0:
        turns.append((question, f"The images show that it is {options[right]}."))
    for user, assistant in turns:
        conversation = [
            {"role": "user", "content": IMAGE_MARK * len(images) + user},
            {"role": "assistant", "content": assistant},
        ]
        yield {"images": list(images), "conversation": conversation}


def _growth(visit: int) -> Rows:
    for n, visits in enumerate(lumiere_patients()):
        first, later = next(iter(visits)), list(visits)[visit]
        question = "Compared with the first image, how large is the tumour in the second?"
        yield from _asked(n, [first, later], question, ["smaller", "larger"], visits[later] > visits[first])


def _largest() -> Rows:
    for n, visits in enumerate(lumiere_patients()):
        radii = list(visits.values())
        yield from _asked(n, list(visits), "Which image shows the largest tumour?", _NTH, radii.index(max(radii)))


def _new_mass(training: bool = False) -> Rows:
    for n, visits in enumerate(embed_patients(training)):
        before, _, now = visits.values()
        options = ["clear throughout", "the site of a new mass", "the site of a lasting mass"]
        yield from _asked(n, list(visits), "What is this breast's course over three visits?", options, before + now)


def _assessment(training: bool = False) -> Rows:
    for n, visits in enumerate(embed_patients(training)):
        views = list(visits)[:2]
        question = "Taking both images together, what is the assessment?"
        yield from _asked(n, views, question, ["negative", "suspicious"], any(visits[view] for view in views))


def _first_mass(training: bool = False) -> Rows:
    for n, visits in enumerate(embed_patients(training)):
        first = [*visits.values(), True].index(True)
        yield from _asked(n, list(visits), "Which image is the earliest with a mass?", [*_NTH, "none of them"], first)


def _chest_change(split: str) -> Rows:
    """Ask how a finding changed. Two of the sample's patients stand in for one patient's visits."""
    studies = [study for study in chest.studies() if study.split == split and len(study.findings) == 1]
    for n, (earlier, later) in enumerate(pairwise(studies)):
        images = [study.path.replace(".jpg", ".png") for study in (earlier, later)]
        question = f"How has this finding changed in the second image: {(earlier, later)[n % 2].findings[0].lower()}?"
        yield from _asked(n, images, question, ["improving", "worsening", "stable"], n % 2)


def _eyes() -> Rows:
    for n, eyes in enumerate(odir_patients()):
        options = ["normal fundus", "diabetic retinopathy", "cataract", "normal fundus"]  # the release has such twins
        question = f"What is the diagnosis in {_NTH[n % 3 == 1]}?"
        yield from _asked(n, list(eyes), question, options, list(eyes.values())[n % 3 == 1])


def _organs() -> Rows:
    """Ask which image shows the head. VQA-RAD's sample shows a chest, a head and an abdomen in turn."""
    for n in range(len(_RAD_IMAGES) - 2):
        yield from _asked(n, _RAD_IMAGES[n : n + 3], "Which image shows the head?", _NTH, (1 - n) % 3)


def _composed() -> Rows:
    """Ask about one of two figures, which show a chest, a head and an abdomen in turn."""
    for n, images in enumerate(pairwise(_FIGURES)):
        question = f"In {_NTH[n % 2]}, which part of the body is shown?"
        yield from _asked(n, images, question, ["the chest", "the head", "the abdomen"], (n + n % 2) % 3)
