import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score, confusion_matrix

import medtasks
from tests.support.running import command
from tests.support.servers import stub

DRAWS = np.random.default_rng(0).random((2, 60))
PEOPLE = DRAWS[0] < 0.6
JUDGE = PEOPLE ^ (DRAWS[1] < 0.25)
ROWS = pd.DataFrame(
    {
        "Question": [f"Which organ is {n} ({'credit' if said else 'refuse'})?" for n, said in enumerate(JUDGE)],
        "Reference": '["hepar", "liver"]',
        "Reply": np.where(PEOPLE, "The liver.", "spleen"),
        "Verdict": PEOPLE,
    }
)


@pytest.fixture
def file(tmp_path):
    ROWS.to_csv(tmp_path / "verdicts.csv", index=False)
    return tmp_path / "verdicts.csv"


@pytest.mark.parametrize(
    ("rating", "credit", "refuse"), [(None, "<judge>0</judge>", "<judge>1</judge>"), (75, "8 6", "8 5")]
)
def test_the_figures_are_scikit_learns_for_either_judge(file, rating, credit, refuse):
    with stub(lambda text: credit if "(credit)" in text else refuse) as server:
        table = medtasks.judge_check(file, rating=rating, judge_url=server.url, judge_model="j")
    judge, rules = (table[table["marker"] == each].set_index("metric") for each in ("judge", "rules"))
    (_, credited), (refused, _) = 100 * confusion_matrix(PEOPLE, JUDGE, normalize="true")
    expected = {"kappa": cohen_kappa_score(PEOPLE, JUDGE), "agreement": 100 * np.mean(PEOPLE == JUDGE)}
    assert dict(judge["value"]) == pytest.approx(expected | {"wrongly_credited": credited, "wrongly_refused": refused})
    wilson = stats.binomtest(sum(PEOPLE == JUDGE), 60).proportion_ci(method="wilson")
    assert list(judge.loc["agreement", ["low", "high"]] / 100) == pytest.approx(wilson, abs=0.01)
    assert judge.loc["kappa", "low"] < expected["kappa"] < judge.loc["kappa", "high"]
    assert list(rules["value"]) == pytest.approx([1, 100, 0, 0])


def test_a_reply_with_no_verdict_never_helps_the_judge(file, capsys):
    with stub(lambda text: "Hmm." if "is 1" in text else "8 8" if '"The liver."' in text else "8 1") as server:
        judge = "--metadata", f"judge_url={server.url}", "judge_model=j"
        said = command(capsys, "judge-check", file, "--limit", 10, "--rating", 80, *judge).out
    assert said.split("agreement")[1].split()[0] == "90.0%"
    assert "1 replies got no verdict" in said


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (ROWS.drop(columns="Reference"), "line 2: reference is empty"),
        (ROWS.assign(Verdict="perhaps"), "line 2: verdict is 'perhaps'"),
        (ROWS.assign(Verdict=""), "has no verdicts"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place(file, capsys, rows, cause):
    rows.to_csv(file, index=False)
    assert cause in command(capsys, "judge-check", file).err
