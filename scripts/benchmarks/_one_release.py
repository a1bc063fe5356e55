"""Measures whichever release of medtasks is on the path, for `backends.py`, and prints the figures as JSON."""

import json
import sys
import time
from importlib import import_module
from importlib.util import find_spec
from itertools import accumulate

import torch
from lm_eval.models.hf_vlms import HFMultimodalLM

import medtasks

MedtasksHF = import_module(f"medtasks{'' if find_spec('medtasks.backends') else '.harness'}.backends.hf").MedtasksHF


class Stock(HFMultimodalLM):
    """The harness's own inference. medtasks leaves its requests to a subclass that overrides this method."""

    def generate_until(self, requests):
        return super().generate_until(requests)


def timed(lm, task, **options):
    """Return the seconds of inference, drawing included, and the replies."""
    seconds, generate = [], lm.generate_until

    def measured(requests):
        start, replies = time.perf_counter(), generate(requests)
        seconds.append(time.perf_counter() - start)
        return replies

    lm.generate_until = measured
    run = medtasks.evaluate(lm, task, target="xray_chest_classification", example_sets=1, **options)
    del lm.generate_until
    return sum(seconds), [reply for _, each in sorted(run.tasks.items()) for reply in each.replies]


def crossmed(model, root, settings, items):
    """A full run has about 16 items for each set of examples. A few items of one target with one set stand for that."""
    figures, options = {}, {"data_dir": root, "gen_kwargs": {"max_gen_toks": 8}}
    stock, ours = Stock(model, **settings), MedtasksHF(model, reply_store=False, **settings)
    timed(ours, "crossmed_zero_overlap", limit=2, **options)  # the checks count as loading
    for task in "crossmed_zero_overlap", "crossmed":
        (slow, expected), (fast, replies) = (timed(lm, task, limit=items, **options) for lm in (stock, ours))
        figures[task] = {"stock": slow, "ours": fast, "same": replies == expected}
    return figures


def memory(model, root, settings, _):
    """Return the most bytes that tensors take beyond the weights, for 14 likelihoods of each of 8 images."""
    lm = MedtasksHF(model, reply_store=False, batch_size=8, **settings)
    medtasks.evaluate(lm, "motor_diagnosis_chestxray14_ll", data_dir=root, limit=2)
    with torch.profiler.profile(profile_memory=True) as profile:
        medtasks.evaluate(lm, "motor_diagnosis_chestxray14_ll", data_dir=root, limit=8)
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    here = [event for event in events if event.device_type().name.lower() == lm.device.type]
    return max(accumulate(event.nbytes() for event in sorted(here, key=lambda event: event.start_ns())))


if __name__ == "__main__":
    print(json.dumps({"crossmed": crossmed, "memory": memory}[sys.argv[1]](*json.loads(sys.argv[2]))))
