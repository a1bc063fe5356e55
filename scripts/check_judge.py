"""How well a judge parts right, wrong and negated replies to GEMeX's open questions.

    python scripts/check_judge.py open_ended_question.jsonl judge_url=URL judge_model=NAME [--every N]

The right reply is the row's own reason, the wrong one is the reason of a row about another image, and the negated one
denies the row's own. A judge that fails these, which are the easy cases, cannot be trusted with real replies.
"""

import argparse
from pathlib import Path

import numpy as np

from medtasks.core.files import read_json_lines
from medtasks.scoring.judge import Brief, JudgeClient, JudgeOptions


def replies(rows: list[dict], number: int) -> dict[str, str]:
    row = rows[number]
    other = next(r for r in rows[number:] + rows[:number] if r["image_path"] != row["image_path"])
    reason = row["reason"]
    return {"right": reason, "wrong": other["reason"], "negated": f"It is false that {reason[0].lower()}{reason[1:]}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("options", nargs="+", metavar="judge_OPTION=VALUE")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth row")
    arguments = parser.parse_args()
    options = JudgeOptions.pick(dict(option.split("=", 1) for option in arguments.options))
    options.require_trust()  # the rows quote MIMIC-CXR's reports
    rows = [row for _, row in read_json_lines(arguments.questions)]

    prompts: dict[str, list[list[str]]] = {}
    for number in range(0, len(rows), arguments.every):
        row = rows[number]
        brief = Brief(row["question"], f"{row['answer']}\n{row['reason']}", row["ori_report"])
        for kind, reply in replies(rows, number).items():
            prompts.setdefault(kind, []).append(brief.prompts(reply, both_orders=False))
    ratings = {kind: JudgeClient(options).ratings(asked).T for kind, asked in prompts.items()}
    scores = {kind: 100 * reply / reference for kind, (reference, reply) in ratings.items()}
    for kind, (reference, reply) in ratings.items():
        below = "" if kind == "right" else f"; below the right reply in {(scores[kind] < scores['right']).sum()}"
        print(
            f"{kind}: {np.isfinite(reply).sum()} of {len(reply)} rated; reference {np.nanmean(reference):.1f}, reply "
            f"{np.nanmean(reply):.1f}, ar_score {np.nanmean(scores[kind]):.0f}{below}"
        )


if __name__ == "__main__":
    main()
