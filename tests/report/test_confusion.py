from medtasks.report.charts import confusion_charts
from medtasks.report.contents import Contents
from medtasks.scoring.choice import Choice
from tests.support.report import shareable
from tests.support.results import made_task, run_of


def confusions(*tasks, **flags):
    contents = Contents([run_of(task, model=f"model{n}") for n, task in enumerate(tasks)], **flags)
    return list(confusion_charts(contents.results["quiz"]))


def classes(chart):
    return [row.label for row in chart.panels[0].series]


def test_classes_are_counted_by_their_text_whatever_their_letter():
    golds = [Choice.lettered(*each) for each in [(["cat", "dog"], 0), (["dog", "cat"], 1), (["dog", "cat"], 0)] * 2]
    [found] = confusions(made_task(golds, ["A", "B", "B", "B", "", "A"]), made_task(golds, ["A", "B", "A"] * 2))
    assert classes(found) == ["cat", "dog"]
    counts = [[[cell.value for cell in row.points] for row in panel.series] for panel in found.panels]
    assert counts == [[[2, 1, 1], [1, 1, 0]], [[4, 0, 0], [0, 2, 0]]]


def test_one_patients_restricted_option_is_not_named():
    task = made_task([Choice.lettered(["normal", f"finding {n}"], 1) for n in range(2)], ["A", "B"])
    [plain], [asked] = (confusions(task, restricted=restricted) for restricted in (False, True))
    assert (classes(plain), classes(asked)) == (["(withheld)", "normal"], ["finding 0", "finding 1", "normal"])
    assert confusions(shareable(task), items=False) == []


def test_answers_to_different_questions_make_no_matrix():
    task = made_task([Choice.lettered([f"a{n}", f"b{n}"], 0) for n in range(20)], ["A"] * 20)
    assert [confusions(task, restricted=restricted) for restricted in (False, True)] == [[], []]


def test_ordered_classes_keep_their_own_order():
    scale = ("none", "mild", "severe", "fatal")
    golds = [Choice(dict(zip("ABCD", sorted(scale), strict=True)), letter, scale) for letter in "ABCD" * 2]
    assert classes(*confusions(made_task(golds, ["A"] * 8))) == list(scale)
