"""`medtasks-api` against a real server and a real model."""

import json
import shutil
import subprocess
import sys

import pytest
from sklearn.metrics import roc_auc_score

import medtasks
from tests.support.servers import started

TASK = "motor_diagnosis_chestxray14"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on the PATH")
def test_llama_server_gives_replies_and_an_auroc(shared, laid_out, smolvlm, tmp_path, monkeypatch):
    monkeypatch.setenv("MTMD_BACKEND_DEVICE", "BLAS")  # conda-forge's build has only SSE3 kernels of its own
    subprocess.run([sys.executable, shared / "tools/smolvlm_to_gguf.py", smolvlm, tmp_path], check=True)
    command = ["llama-server", "-m", tmp_path / "model.gguf", "--mmproj", tmp_path / "mmproj.gguf", "--alias", "smol"]
    command += ["-c", 4096, "-np", 1, "--threads", 1, "-fa", "off", "--offline", "--no-warmup"]
    with started(command, tmp_path / "server.log") as url:
        model_args = {"base_url": url, "concurrency": 1}
        served = medtasks.evaluate("asked-for", [TASK, f"{TASK}_ll"], model_args=model_args, limit=2, data_dir=laid_out)

    assert served.identity.commit == "smol"
    assert all(r.strip() and r.finish != "unknown" and r.prompt_tokens > 64 for r in served.tasks[TASK].replies)
    weighed = served.tasks[f"{TASK}_ll"]
    first, second = map(json.loads, weighed.replies)
    assert len({share for share in (*first.values(), *second.values()) if 0 < share < 1}) == 28
    truths = {label: [item.gold.present[label] for item in weighed.items] for label in first}
    areas = [roc_auc_score(both, [first[label], second[label]]) for label, both in truths.items() if len(set(both)) > 1]
    assert served.results[f"{TASK}_ll"]["auroc"] == pytest.approx(sum(areas) / len(areas))
