"""Writes EVOUNA's NQ.json (github.com/wangcunxiang/QA-Eval, Apache 2.0) as a file for `medtasks judge-check`."""

import json
import random
import sys
from pathlib import Path

rows = [
    {
        "question": each["question"],
        "reference": each["golden_answer"].split("/"),
        "reply": each[f"answer_{system}"],
        "verdict": each[f"judge_{system}"],
    }
    for each in json.loads(Path(sys.argv[1]).read_text())
    for system in ("fid", "gpt35", "chatgpt", "gpt4", "newbing")
    if not each["improper"] and isinstance(each[f"judge_{system}"], bool)
]
random.Random(0).shuffle(rows)  # so that --limit takes a fair sample
print(*map(json.dumps, rows), sep="\n")
