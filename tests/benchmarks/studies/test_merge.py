import pytest

from medtasks.benchmarks import studies
from medtasks.benchmarks.crossmed.merge import are_targets, merge_targets
from medtasks.core.errors import DataError
from medtasks.runs.run import write_run
from medtasks.runs.storage import read_run
from tests.support.crossmed import CHEXPERT, SIIM, TARGETS
from tests.support.running import answered


@pytest.mark.slow
def test_five_targets_score_as_one_run_with_the_same_replies(whole, tuned, tmp_path):
    def reply(item):
        return item.target if item.id < "8" else "B"

    write_run(merge_targets([tuned(target, reply) for target in reversed(TARGETS)]), tmp_path)
    merged = read_run(tmp_path).tasks["crossmed_related"]
    assert merged.scored.values == answered(whole, reply).scored.values
    for field in ("fingerprint", "selection", "total", "sources"):
        assert getattr(merged.setup, field) == getattr(whole.setup, field)
    assert merged.setup.facts["training"].keys() == TARGETS.keys()


@pytest.mark.parametrize(
    ("last", "fault"),
    [
        (None, f"no run for {CHEXPERT}"),
        ({"target": SIIM}, f"has the target {SIIM} in"),
        ({"fraction": 0.5}, "differ in fraction"),
        ({"seed": 1}, "differ in seed"),
        ({"control": "blind"}, "differ in control"),
        ({"condition": "unrelated"}, "one CrossMed condition"),
        ({"model": "pretrained=other,peft=new"}, "differ in name"),
        ({"model": "pretrained=base"}, "differ in name"),
        ({"model": {"pretrained": "base", "peft": SIIM}}, f"both ran {SIIM}"),
    ],
)
def test_gaps_repeats_and_mixed_settings_are_refused(tuned, last, fault):
    runs = [tuned(target) for target in TARGETS if target != CHEXPERT]
    with pytest.raises(DataError, match=fault):
        merge_targets(runs + ([tuned(**{"target": CHEXPERT} | last)] if last else []))


def test_models_tuned_in_full_merge_with_a_note(tuned):
    merged = merge_targets([tuned(target, model=f"pretrained={target}") for target in TARGETS])
    assert any("share a base" in note for note in merged.tasks["crossmed_related"].setup.notes)


def test_targets_replicates_and_conditions_are_told_apart(tuned):
    def kind(other):
        return are_targets([tuned(SIIM), other]), bool(studies.summary([tuned(SIIM), other]))

    assert kind(tuned(CHEXPERT)) == (True, False)
    assert kind(tuned(SIIM, seed=1)) == (False, False)
    assert kind(tuned(SIIM, fraction=0.5)) == kind(tuned(SIIM, condition="unrelated")) == (False, True)
