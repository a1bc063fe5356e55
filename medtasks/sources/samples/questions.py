"""Samples of the sources that ask questions about images."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from medtasks.core.files import write_json_lines, write_text
from medtasks.core.hashing import stable_random
from medtasks.core.item import IMAGE_MARK
from medtasks.media.decoding import windowed
from medtasks.sources.med_mim import FILES, TRAINING_FILES, Part
from medtasks.sources.releases import BALANCED_TABLE, MMMU_SUBJECTS, REXRANK_TABLE
from medtasks.sources.samples import chest, encoded, made, write_lines, write_parquet, writes
from medtasks.sources.samples.anatomy import brain_plane, chest_ct, radiograph
from medtasks.sources.samples.scans import embed_patients, lumiere_patients, odir_patients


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
        image = Image.fromarray(brain_plane(random.randrange(5, 11)))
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
    rows: list[dict[str, Any]] = []
    for number, name in enumerate(_RAD_IMAGES):
        shown = scene(name, number)
        shown.image.save(made(folder / "VQA_RAD Image Folder" / name))
        for turn, (question, answer) in enumerate(shown.questions):
            row = {
                "qid": len(rows),
                "phrase_type": "test_freeform" if (number // 3 + turn) % 3 == 0 else "freeform",
                "image_case_url": f"https://example.org/case?id={number}",
                "image_name": name,
                "image_organ": {"chest": "CHEST", "head": "HEAD", "abdomen": "ABD"}[shown.organ],
                "question": question,
                "answer": answer,
                "answer_type": "CLOSED" if answer in ("yes", "no") else "OPEN",
            }
            rows.append(row)
    write_text(folder / "VQA_RAD Dataset Public.json", json.dumps(rows, indent=1))


_LOCATIONS = {"chest": "Lung", "head": "Brain_Tissue", "abdomen": "Abdomen"}


@writes("slake")
def _slake(folder: Path) -> None:
    """Twelve images, three of them tested, each with a Chinese question as well."""
    for split, numbers in {"test": range(3), "train": range(3, 9), "validate": range(9, 12)}.items():
        rows = []
        for number in numbers:
            name = f"xmlab{number}/source.jpg"
            shown = scene(name, number)
            shown.image.save(made(folder / "imgs" / name))
            rows += [
                {
                    "img_name": name,
                    "question": question,
                    "answer": answer,
                    "q_lang": "en" if question.isascii() else "zh",
                    "location": _LOCATIONS[shown.organ],
                    "answer_type": "CLOSED" if answer in ("yes", "no", "是的") else "OPEN",
                }
                for question, answer in (*shown.questions, ("这是医学图像吗?", "是的"))
            ]
        write_text(folder / f"{split}.json", json.dumps(rows, indent=1))


_FIGURES = tuple(f"{30_000_001 + number}_F1.jpg" for number in range(9))


@writes("pmc_15m")
def _pmc_15m(folder: Path) -> None:
    """Nine figures, named as LLaVA-Med's script names those that it downloads."""
    for number, name in enumerate(_FIGURES):
        scene(name, number).image.save(made(folder / "images" / name))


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
    numbered = [{"id": f"sample-{n // 2}", **row, "source": "sample"} for n, row in enumerate(rows)]
    write_text(path, json.dumps(numbered, indent=1))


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


_WHICH_PART, _PARTS = "Which part of the body is shown?", ("chest", "head", "abdomen", "knee")


def _exams(source: str, count: int) -> Iterator[tuple[str, Image.Image, list[str], int]]:
    """Yield each image's name and picture, with the options to `_WHICH_PART` and the right one's position."""
    for number in range(count):
        name, options = f"{source}{number}", stable_random(source, number).sample(_PARTS, len(_PARTS))
        shown = scene(name, number)
        yield name, shown.image, options, options.index(shown.organ)


@writes("pmc_vqa")
def _pmc_vqa(folder: Path) -> None:
    """Twelve figures, eight of them tested."""
    rows = []
    for number, (name, image, options, right) in enumerate(_exams("PMC", 12)):
        image.save(made(folder / "figures" / f"{name}_F1.jpg"))
        listed = ",".join(f" {letter}:{text} " for letter, text in zip("ABCD", options, strict=True))
        rows.append(f"{number},{name}_F1.jpg,A figure.,{_WHICH_PART},{listed},{'ABCD'[right]}")
    header = "index,Figure_path,Caption,Question,Choice A,Choice B,Choice C,Choice D,Answer,split"
    for split, own in {"test": rows[:8], "train": rows[8:]}.items():
        write_lines(folder / f"{split}_2.csv", [header, *(f"{row},{split}" for row in own)])


@writes("omnimedvqa")
def _omnimedvqa(folder: Path) -> None:
    """Nine images, of which every third has two options."""
    rows = []
    for number, (name, image, options, right) in enumerate(_exams("Sample_", 9)):
        image.save(made(folder / "OmniMedVQA/Images/Sample" / f"{name}.png"))
        offered = options if number % 3 else sorted([options[right], options[right - 1]])
        row = {"question_id": name, "question": _WHICH_PART, "gt_answer": options[right]}
        row |= {f"option_{letter}": text for letter, text in zip("ABCD", offered, strict=False)}
        rows.append(row | {"image_path": f"Images/Sample/{name}.png", "question_type": "Anatomy Identification"})
    write_text(folder / "OmniMedVQA/QA_information/Open-access/Sample.json", json.dumps(rows, indent=1))


@writes("medxpertqa")
def _medxpertqa(folder: Path) -> None:
    """Ten questions, eight of them tested. Every other one shows its image a second time, mirrored."""
    rows = []
    for number, (name, image, options, right) in enumerate(_exams("MM-", 10)):
        images = {f"{name}-a.jpeg": image} | ({f"{name}-b.jpeg": ImageOps.mirror(image)} if number % 2 else {})
        for file, picture in images.items():
            picture.save(made(folder / "images" / file))
        lettered = dict(zip("ABCD", options, strict=True))
        question = f"{_WHICH_PART}\nAnswer Choices: " + " ".join(f"({x}) {text}" for x, text in lettered.items())
        rows.append(
            {"id": name, "question": question, "options": lettered, "label": "ABCD"[right], "images": [*images]}
        )
    write_json_lines(folder / "MM/test.jsonl", rows[:8])
    write_json_lines(folder / "MM/dev.jsonl", rows[8:])


@writes("mmmu")
def _mmmu(folder: Path) -> None:
    """For each subject, a test question with options, an open one, and one for development."""
    answers = {}
    for subject in MMMU_SUBJECTS:
        rows = []
        for number, (name, image, options, right) in enumerate(_exams(subject, 3)):
            kind, answer = ("open", options[right]) if number == 1 else ("multiple-choice", "ABCD"[right])
            answers[name] = {"question_type": kind, "ground_truth": answer}
            row = {"id": name, "question": f"<image 1> {_WHICH_PART}", "options": str([] if number == 1 else options)}
            stored = {"image_1": {"bytes": encoded(image, "PNG"), "path": None}, "question_type": kind}
            rows.append({**row, **stored, "answer": answer if number == 2 else "?"})
        write_parquet(folder / subject / "test-00000-of-00001.parquet", rows[:2])
        write_parquet(folder / subject / "dev-00000-of-00001.parquet", rows[2:])
    write_text(folder / "answer.json", json.dumps(answers))


@writes("vqa_rad_balanced")
def _vqa_rad_balanced(folder: Path) -> None:
    """A split of VQA-RAD's sample by image."""
    rows = (f"{qid}\t{('test', 'train', 'test', 'validation')[qid // 3 % 4]}" for qid in range(3 * len(_RAD_IMAGES)))
    write_lines(folder / BALANCED_TABLE, ["QID_unique\tSPLIT_BALANCED", *rows])


@writes("rexrank")
def _rexrank(folder: Path) -> None:
    """The test studies of IU-Xray's sample in R2Gen's layout."""
    studies = {
        name: {
            "image_path": [f"{name}/0.png", f"{name}/1.png"],
            "section_findings": chest.findings_section(name, findings),
            "section_impression": chest.impression_section(findings),
            "context": "Indication: Chest pain. Comparison: None.",
        }
        for name, split, findings in chest.r2gen_studies()
        if split == "test"
    }
    write_text(folder / REXRANK_TABLE, json.dumps(studies, indent=1))
