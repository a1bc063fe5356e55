"""What commands and the report get through `studies`."""

from collections import defaultdict
from dataclasses import replace

import pytest

import medtasks
from medtasks.api import text
from medtasks.benchmarks import studies
from tests.support.crossmed import GRADE, TARGETS


def silent(item):
    return ""


def test_whole_sets_of_parts_merge_and_the_others_stay(tuned, untuned):
    parts, stray = [tuned(target) for target in TARGETS], tuned(GRADE, condition="unrelated")
    whole, *rest = studies.with_parts_merged([*parts, stray, untuned])
    assert whole.model == "base (tuned for each target)"
    assert whole.identity.adapter == "+".join(sorted(TARGETS))
    assert rest == [stray, untuned]
    assert studies.with_parts_merged(parts[1:]) == parts[1:]


def test_the_released_table_keeps_its_name_and_columns(tuned, untuned):
    table, models = studies.tables([tuned(GRADE), untuned], str.upper)
    assert not models.rows
    assert table.name == "crossmed"
    assert (
        " ".join(table.columns)
        == "model target learning condition fraction value low high chance zero_shot items notes"
    )
    assert table.rows[0][:11] == ("BASE", GRADE, "trained", "related", 1, 100, None, None, 50, 50, 16)


def test_charts_hold_every_model_and_serve_one_run(tuned, untuned):
    other = tuned(GRADE, silent, "zero_overlap", model="pretrained=other,peft=a")
    found = studies.charts([tuned(GRADE), tuned(GRADE, silent, fraction=0.1), other, untuned])
    conditions, low_data = (p for chart in found for p in chart.panels if p.title == "MRI · brain · classification")
    assert {each.label: [(p.x, p.value) for p in each.points] for each in conditions.series} == {
        "base": [("zero shot", 50), ("related", 100)],
        "other": [("zero overlap", 0)],
    }
    assert [(point.x, point.value) for point in low_data.series[0].points] == [(0, 50), (10, 0), (100, 100)]
    assert (conditions.top, conditions.baseline) == (100, 50)
    assert [panel.top for chart in studies.charts([untuned]) for panel in chart.panels] == [100, 1, 100, 1, 100]


@pytest.fixture
def two_models(tuned, untuned):
    """One model forgets all under Zero-Overlap. The other is always right, but at zero shots."""
    runs = [
        untuned,
        untuned.from_harness(
            untuned.origin, untuned.tasks, {"config": untuned.config | {"model_args": "pretrained=other"}}
        ),
    ]
    for target in TARGETS:
        runs += [tuned(target), tuned(target, silent, "zero_overlap")]
        runs += [
            tuned(target, condition=c, model=f"pretrained=other,peft={target}") for c in ("related", "zero_overlap")
        ]
    return runs


@pytest.mark.slow
def test_models_stand_against_the_conditions_with_gains_and_a_test_of_the_drop(two_models, whole):
    labelled = [item for item in whole.items if item.gold.region is None]
    always_a = 100 * sum(item.target == "A" for item in labelled) / len(labelled)
    found = defaultdict(dict)
    for row in studies.tables(two_models)[1].records():
        found[row["target"]][row["model"]] = row
    assert list(found) == ["all classification", "all segmentation", *TARGETS]
    forgets, keeps = found["all classification"].values()
    assert forgets["items"] == len(labelled)
    assert (forgets["related_gain"], forgets["zero_overlap_gain"]) == pytest.approx((100 - always_a, -always_a))
    assert (forgets["drop"], keeps["drop"], keeps["p_holm"]) == (100, 0, 1)
    assert forgets["p_holm"] < 0.05
    assert (found[GRADE]["base"]["drop"], found[GRADE]["base"]["p_holm"]) == (100, None)
    assert (forgets["verdict"], keeps["verdict"]) == ("separated", "not separated")
    study = medtasks.score(runs=two_models)
    assert f"The drop on {GRADE} is not tested: too few patients" in text.study(study).lines[0]
    assert len(text.study(study).json["tables"]["crossmed_models"]) == 14


def test_models_are_compared_on_the_items_that_all_have(tuned):
    runs = [tuned(GRADE), tuned(GRADE, model="pretrained=other,peft=a", limit=4, seed=1)]
    rows = studies.tables(runs)[1].records()
    assert [row["items"] for row in rows] == [4, 4]
    assert all(words in rows[0]["notes"] for words in ("different items", "seed (1234 against 1)"))


def test_one_run_of_all_conditions_for_each_model_is_a_study(tuned):
    def both(model):
        one, other = (tuned(GRADE, condition=name, model=model) for name in ("related", "zero_overlap"))
        return replace(one, tasks=one.tasks | other.tasks)

    assert (
        "CrossMed by model" in studies.summary([both("pretrained=a,peft=x"), both("pretrained=b,peft=y")])[-1].caption
    )
    assert studies.summary([both("pretrained=a,peft=x"), both("pretrained=a,peft=y")]) == []
