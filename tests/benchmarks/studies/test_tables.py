from dataclasses import replace

import medtasks
from medtasks.api import text
from medtasks.benchmarks import studies
from medtasks.benchmarks.crossmed.merge import merge_targets
from medtasks.core.notices import KINDS
from tests.support.crossmed import GRADE, TARGETS


def rows(*runs):
    return studies.tables(runs)[0].records()


def always_a(item):
    return "A"


def silent(item):
    return ""


def test_conditions_curve_and_gain_stand_against_the_zero_shot_score(tuned, untuned):
    runs = [
        tuned(GRADE),
        tuned(GRADE, silent, "zero_overlap"),
        tuned(GRADE, condition="cross_task", rows=99),
        tuned(GRADE, always_a, fraction=0.5, rows=20),
        tuned(GRADE, silent, fraction=0.1, rows=4),
        tuned(GRADE, silent, "unrelated", control="blind"),
        untuned,
    ]
    study = medtasks.score(runs=runs)
    conditions, low_data, cross_task, _ = study.tables
    assert conditions.columns[3:-1] == ["chance", "zero_shot", "related", "zero_overlap", "cross_task"]
    assert conditions.rows == [["base", GRADE, "trained", 50, 50, 100, 0, 100, KINDS["sample"].sentence]]
    [curve] = low_data.records()
    assert [curve[name] for name in ("condition", "zero_shot", "10%", "50%", "100%")] == ["related", 50, 0, 50, 100]
    assert [each["gain"] for each in cross_task.records()] == [50]
    assert f"{GRADE} trained 50.0% 50.0% 100.0% 0.0% 100.0%" in " ".join(text.study(study).lines[0].split())


def test_the_drop_has_the_verdict_of_compare(tuned):
    runs = [
        tuned("xray_chest_classification", *each) for each in ((), (silent, "zero_overlap"), (always_a, "unrelated"))
    ]
    [row], same = studies.tables(runs)[1].records(), medtasks.compare(*runs).iloc[0]
    assert (same["task"], same["metric"]) == ("crossmed_related against crossmed_zero_overlap", "top1_acc")
    assert row["p_holm"] == same["p_holm"] > same["p"]


def test_a_merged_run_gives_the_tables_of_its_parts(tuned, untuned):
    parts = [tuned(target, always_a) for target in TARGETS]
    merged = merge_targets(parts)
    assert rows(merged, untuned) == rows(*parts, untuned) == rows(merged, *parts, untuned)


def test_another_model_is_no_baseline(tuned, untuned):
    [row] = rows(tuned(GRADE, model="pretrained=other,peft=a"), untuned)
    assert row["zero_shot"] is None
    assert rows(untuned) == []


def test_unequal_sets_other_items_and_repeats_are_said(tuned):
    found = rows(tuned(GRADE), tuned(GRADE, silent), tuned(GRADE, condition="unrelated", rows=9, limit=4))
    assert [row["items"] for row in found] == [4, 4]
    assert all(words in found[0]["notes"] for words in ("differ in size", "different items", "is left out"))


def test_a_condition_whose_replies_were_cut_is_marked(tuned):
    cut = tuned(GRADE, lambda _: medtasks.Reply("First, the", "length"), "zero_overlap")
    for table in studies.tables([tuned(GRADE), cut]):
        assert KINDS["unanswered"].sentence in table.records()[0]["notes"]


def test_likelihood_and_generation_never_share_a_table(tuned):
    run = tuned(GRADE, condition="zero_overlap")
    [(name, task)] = run.tasks.items()
    setup = task.setup.model_copy(update={"task": task.setup.task.model_copy(update={"method": "likelihood"})})
    by_likelihood = replace(run, tasks={name: replace(task, setup=setup)})
    found = {row["model"]: row["condition"] for row in rows(tuned(GRADE), by_likelihood)}
    assert found == {"base": "related", "base, by likelihood": "zero_overlap"}


def test_another_revision_or_system_prompt_is_no_baseline_and_is_named(tuned, untuned):
    pinned = tuned(GRADE, condition="unrelated", model="pretrained=base,revision=v2,peft=a")
    first, second = rows(tuned(GRADE, model="pretrained=base,revision=v1,peft=b"), pinned)
    assert (first["model"], second["model"]) == ("base", "base, setting 2")
    assert "differ in revision (v2 against v1)" in second["notes"]
    instructed = untuned.from_harness(
        untuned.origin, untuned.tasks, untuned.harness | {"system_instruction_sha": "abc"}
    )
    assert rows(tuned(GRADE), instructed)[0]["zero_shot"] is None
