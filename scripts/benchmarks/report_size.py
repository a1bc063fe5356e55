"""Measure the page of ten runs on twenty tasks in Chromium or, given `large`, that of one run of 25,596 items."""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from medtasks.core.images import ImageRef
from medtasks.core.item import Item
from medtasks.media import load_image
from medtasks.protocol.catalog import open_task, select
from medtasks.protocol.setup import Setup
from medtasks.report import write_report
from medtasks.runs.run import Run
from medtasks.runs.task_run import TaskRun
from medtasks.scoring.labels import Labels
from medtasks.sources.samples.anatomy import radiograph
from medtasks.sources.sampling import write_sample

DIAGNOSIS = "motor_diagnosis_chestxray14_ll"
KINDS = {DIAGNOSIS: 2, "multimed_findings": 6, "multimed_vqa": 6, "gemex_closed": 4, "motor_report_iu_xray": 2}
RUNS, ITEMS_A_TASK = 10, 200
LARGE, ITEMS_A_PATIENT = 25_596, 9  # ChestX-ray14's test split
MAX_MEGABYTES, MAX_LOAD_SECONDS, MAX_FILTER_SECONDS = 20, 3, 0.2
MAX_GROWTH = 10  # in time, for ten times the items

NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
FILTER = """([name, value]) => {
  const field = document.querySelector(`#filters [name=${name}]`);
  field.value = value;
  field.dispatchEvent(new Event("input", {bubbles: true}));
}"""
CHANGES = [("agreement", "disagree"), ("run", "model-3"), ("verdict", "wrong"), ("text", "the"), ("verdict", "")]


def task_of(kind: str, name: str, count: int, root: Path, draw: np.random.Generator) -> tuple[Setup, list[Item[Any]]]:
    """Repeat a sample task's items, each with its own link to one grainy radiograph of 1,024 pixels."""
    if not (original := root / "nih_chestxray14" / "grainy.png").exists():
        pixels = np.asarray(radiograph("benchmark").image.resize((1024, 1024))) + draw.normal(0, 6, (1024, 1024))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(original)
    pipeline = open_task(select([kind]).tasks[kind], {"data_dir": str(root), "meteor": False})
    prepared, items = pipeline.prepare(pipeline.first(None)), []
    for number in range(count):
        (path := original.with_name(f"{name}-{count}-{number}.link")).symlink_to(original)
        item = prepared.items[number % len(prepared.items)]
        if isinstance(item.gold, Labels):
            item = replace(item, gold=Labels({label: bool(draw.random() < 0.1) for label in item.gold.present}))
        patient = str(number // (ITEMS_A_PATIENT if count > ITEMS_A_TASK else 2))
        items.append(replace(item, id=f"{number:016x}", patient=patient, images=(ImageRef.of(load_image, path),)))
    spec = prepared.setup.task.model_copy(update={"name": name})
    return prepared.setup.model_copy(update={"task": spec, "notices": ()}), items


def replies_to(items: Sequence[Item[Any]], skill: float, draw: np.random.Generator) -> list[str]:
    def reply(item: Item[Any]) -> str:
        if isinstance(item.gold, Labels):
            present = item.gold.present.items()
            return json.dumps({k: round((1 - skill / 2) * draw.random() + skill / 2 * v, 6) for k, v in present})
        return (item if draw.random() < skill else items[draw.integers(len(items))]).target

    return list(map(reply, items))


def written(runs: Sequence[Run], root: Path) -> tuple[Path, float, float]:
    """Return the page, its megabytes, and the processor time that it took once the runs were scored."""
    for run in runs:
        _ = run.assessments
    start = time.process_time()
    page, *_ = write_report(runs, root / "report.html", data_dir=root)
    return page, page.stat().st_size / 1e6, time.process_time() - start


def many(root: Path, draw: np.random.Generator) -> bool:
    tasks = [
        task_of(kind, f"{kind}_{n}", ITEMS_A_TASK, root, draw) for kind, count in KINDS.items() for n in range(count)
    ]
    runs = [
        Run.from_harness(
            root,
            {s.task.name: TaskRun(s, items, replies_to(items, skill, draw)) for s, items in tasks},
            {"model_name": f"model-{n}"},
        )
        for n, skill in enumerate(np.linspace(0.3, 0.9, RUNS))
    ]
    path, megabytes, seconds = written(runs, root)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        meter = page.context.new_cdp_session(page)
        meter.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy() -> float:
            """Return the processor time of the page's main thread, once it has drawn a frame."""
            page.evaluate(NEXT_FRAME)
            metrics = meter.send("Performance.getMetrics")["metrics"]
            return float(next(each["value"] for each in metrics if each["name"] == "ThreadTime"))

        page.goto(path.as_uri() + "#items")
        times = [load := busy()]
        for change in CHANGES:
            page.evaluate(FILTER, change)
            times.append(busy())
        slowest = max(np.diff(times))
        shown = page.locator(".item").count()
    print(f"{RUNS} runs on {len(tasks)} tasks of {ITEMS_A_TASK} items: written in {seconds:.0f} s of processor time")
    print(f"The page has {shown} items in {megabytes:.1f} MB (target: under {MAX_MEGABYTES})")
    print(f"It loads in {load:.1f} s of its thread's time (target: under {MAX_LOAD_SECONDS})")
    print(f"The slowest filter takes {slowest:.2f} s (target: under {MAX_FILTER_SECONDS})")
    return megabytes < MAX_MEGABYTES and load < MAX_LOAD_SECONDS and slowest < MAX_FILTER_SECONDS


def large(root: Path, draw: np.random.Generator) -> bool:
    times = []
    for count in LARGE // 10, LARGE:
        setup, items = task_of(DIAGNOSIS, DIAGNOSIS, count, root, draw)
        run = Run.from_harness(
            root, {DIAGNOSIS: TaskRun(setup, items, replies_to(items, 0.6, draw))}, {"model_name": "generated"}
        )
        _, megabytes, seconds = written([run], root)
        print(f"{count:,} items: a page of {megabytes:.1f} MB in {seconds:.0f} s of processor time")
        times.append(seconds)
    print(f"Time grew {times[1] / times[0]:.1f}× (target: {MAX_GROWTH}× at most)")
    return megabytes < MAX_MEGABYTES and times[1] / times[0] <= MAX_GROWTH


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        write_sample(root := Path(folder), "nih_chestxray14", "vqa_rad", "gemex", "mimic_cxr", "iu_xray")
        return int(not (large if sys.argv[1:] == ["large"] else many)(root, np.random.default_rng(0)))


if __name__ == "__main__":
    sys.exit(main())
