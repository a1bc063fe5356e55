"""Times CrossMed on `medtasks-hf` beside `hf-multimodal`, with SmolVLM-256M at one tile. Loading is not timed.

A full run has about 16 items for each set of examples. A few items of one target with one set stand for that.
"""

import argparse
import contextlib
import io
import sys
import tempfile
from pathlib import Path

from backends import report
from lm_eval.models.hf_vlms import HFMultimodalLM

import medtasks
from medtasks.backends.hf import MedtasksHF
from medtasks.harness.one_tile import save_one_tile_model
from medtasks.sources.sampling import write_sample

TARGETS = {"crossmed_zero_overlap": 2, "crossmed": 5}
OPTIONS = {"target": "xray_chest_classification", "example_sets": 1, "gen_kwargs": {"max_gen_toks": 8}}


def inference(lm, tasks, **options):
    """Return the seconds of inference, drawing included, and the replies."""
    with contextlib.redirect_stderr(io.StringIO()):
        run = medtasks.evaluate(lm, tasks, **OPTIONS, **options)
    return run.inference_seconds, [reply for _, task in sorted(run.tasks.items()) for reply in task.replies]


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--batch_size", type=int, default=1)
    parser.add_argument("--items", type=int, default=8)
    settings = vars(parser.parse_args())
    items, model, met = settings.pop("items"), str(save_one_tile_model(folder / "model")), []
    write_sample(folder / "data", "chexpert", "siim_acr", "brats2020", "mosmed")
    for tasks, target in TARGETS.items():
        stock, ours = HFMultimodalLM(model, **settings), MedtasksHF(model, reply_store=folder / tasks, **settings)
        print(f"Examples are kept: {ours.reads_in_parts}")  # this second check counts as loading
        (slow, expected), (fast, replies) = (
            inference(lm, [tasks], limit=items, data_dir=folder / "data") for lm in (stock, ours)
        )
        same = sum(a == b for a, b in zip(replies, expected, strict=True))
        print(f"{tasks}, {items} items: hf-multimodal {slow:.1f} s, medtasks-hf {fast:.1f} s")
        met.append(report(f"{slow / fast:.2f}× as fast (target {target}×)", slow / fast >= target))
        met.append(report(f"{same} of {len(replies)} replies are the same", same == len(replies)))
    return all(met)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if main(Path(scratch)) else 1)
