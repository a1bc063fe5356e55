import json
import math

import pytest

from medtasks.core.errors import OptionError
from medtasks.harness.methods import method_type
from medtasks.protocol.catalog import catalog, select
from medtasks.runs.storage import read_run
from tests.support.oracles import EmbeddingOracle, LikelihoodOracle
from tests.support.running import evaluate, prepare

DIAGNOSIS, CHOICE = "motor_diagnosis_chestxray14_ll", "multimed_brain_tumor_ll"
RETRIEVAL = "motor_retrieval_iu_xray_embed"


class Fixed(LikelihoodOracle):
    def __init__(self, values):
        super().__init__()
        self.values = values

    def loglikelihood(self, requests):
        return [(self.values[request.args[1].strip()], False) for request in requests]


def replies(results, task):
    return [row["replies"]["reply"] for row in results["samples"][task]]


def test_a_variant_is_its_original_by_another_method_and_stands_in_no_group_or_list():
    known = catalog()
    variants = {name: spec for name, spec in known.tasks.items() if spec.method != "generation"}
    assert {DIAGNOSIS, CHOICE, RETRIEVAL, "crossmed_related_ll"} <= variants.keys()
    for name, spec in variants.items():
        original, suffix = name.rsplit("_", 1)
        own = {"name", "title", "version", "summary", "method", "scorer", "metrics", "variant_of"}
        if spec.benchmark in ("gemex", "med_mim"):  # their variants ask only the closed part of a task
            own.add("hooks")
        assert spec.model_dump(exclude=own) == known.tasks[original].model_dump(exclude=own)
        assert method_type(spec).output_type == {"ll": "loglikelihood", "embed": "embed"}[suffix]
    assert variants.keys().isdisjoint(select([*known.groups, *known.lists]).tasks)


def test_a_variant_of_no_task_or_by_an_unsuited_method_is_refused(tmp_path):
    path = tmp_path / "own.yaml"
    path.write_text("task: own\nmedtasks: {variant_of: gemex_opn, method: likelihood}")
    with pytest.raises(OptionError, match="Did you mean 'gemex_open'"):
        select([str(path)])
    path.write_text("task: own\nmedtasks: {variant_of: med_mim_odir, method: likelihood}")
    with pytest.raises(OptionError, match="cannot serve"):
        method_type(select([str(path)]).tasks["own"])


@pytest.mark.parametrize(
    ("task", "model"), [(DIAGNOSIS, LikelihoodOracle), (CHOICE, LikelihoodOracle), (RETRIEVAL, EmbeddingOracle)]
)
def test_an_oracle_reaches_the_ceiling_and_its_run_reopens(task, model, sample, tmp_path):
    root = sample(*catalog().tasks[task].sources)
    evaluate(model(), [task], root, out=tmp_path, limit=12)
    run, original = read_run(tmp_path), prepare(task.rsplit("_", 1)[0], root, limit=12)
    scored = run.tasks[task].scored
    ceiling = scored.scorer.ceiling(scored.golds)
    assert {name: run.results[task][name] for name in ceiling} == pytest.approx(ceiling)
    assert run.tasks[task].setup.fingerprint == original.setup.fingerprint


def test_a_label_s_score_is_yes_as_a_share_of_yes_and_no(sample):
    model = Fixed({"Yes": math.log(0.03), "No": math.log(0.01)})
    [reply] = replies(evaluate(model, [DIAGNOSIS], sample("nih_chestxray14"), limit=1), DIAGNOSIS)
    assert list(json.loads(reply).values()) == pytest.approx([0.75] * 14)


def test_the_likeliest_letter_is_the_reply(sample, tmp_path):
    model = Fixed({"A": -3, "B": -2, "C": -1, "D": -math.inf})
    evaluate(model, [CHOICE], sample("brain_tumor_mri"), limit=2, out=tmp_path)
    saved, total = read_run(tmp_path).tasks[CHOICE].replies, math.exp(-3) + math.exp(-2) + math.exp(-1)
    assert list(saved) == ["C", "C"]
    assert saved[0].probabilities == pytest.approx({a: math.exp(value) / total for a, value in model.values.items()})


def test_a_tie_favours_no_letter_and_is_counted(sample):
    model = Fixed({"A": -0.6953125, "B": -0.6953125, "C": -9, "D": -9})
    results = evaluate(model, [CHOICE], sample("brain_tumor_mri"))
    picked = replies(results, CHOICE)
    assert set(picked) == {"A", "B"}
    assert results["results"][CHOICE]["ties,none"] == len(picked)


@pytest.mark.parametrize(("task", "count"), [(DIAGNOSIS, "missing_probabilities"), (CHOICE, "unparsed")])
def test_a_likelihood_that_overflowed_is_counted(task, count, sample):
    model = Fixed({"Yes": math.nan, "No": -1, "A": -1, "B": math.nan, "C": -2, "D": -2})
    results = evaluate(model, [task], sample(*catalog().tasks[task].sources), limit=2)
    assert results["results"][task][f"{count},none"] >= 2


def test_the_wording_of_diagnosis_changes_only_with_the_task_s_version(sample):
    model = LikelihoodOracle()
    evaluate(model, ["motor_diagnosis_mimic_cxr_ll"], sample("mimic_cxr"), limit=1, apply_chat_template=False)
    asked = {extra["caption"]: (context, answer) for context, answer, extra in model.seen}
    edema = "<image>Does this chest radiograph show edema? Answer Yes or No.\n"
    assert len(asked) == 28
    assert asked["a chest radiograph showing edema"] == (edema, "Yes")
    assert asked["a chest radiograph showing no edema"] == (edema, "No")
    assert asked["a normal chest radiograph"] == ("<image>Is this chest radiograph normal? Answer Yes or No.\n", "Yes")
