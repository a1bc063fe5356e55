"""Scores others' saved replies and probabilities, and prints each figure beside the expected one.

    python scripts/benchmarks/published.py CLONES

CLONES holds git clones of the repositories below, each as OWNER/NAME. Blank images stand in for the real ones.
BreastMNIST's labels are read from the data root: `medtasks data fetch medmnist`.
"""

import gzip
import io
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from PIL import Image

import medtasks
from medtasks.scoring.published import LlavaMedScorer, OptionsScorer, Reference
from medtasks.sources.releases import REXRANK_TABLE


def saved(repository, commit, path):
    return subprocess.check_output(["git", "-C", Path(sys.argv[1], repository), "show", f"{commit}:{path}"])


def table(repository, commit, path, **reading):
    return pd.read_csv(io.BytesIO(saved(repository, commit, path)), **reading)


def blank(folder, names):
    for path in (folder / name for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8)).save(path)


def counted(scorer, golds, replies):
    found = scorer.statistics(golds, list(map(scorer.parse, replies, golds)))
    theirs, ours = (found[name].sum() / 100 for name in (scorer.marked, "medtasks_accuracy"))
    return f"{theirs:,.0f} of {len(golds):,}; ours {ours:,.0f}; read differently {found['disagreements'].sum():,.0f}"


def rexrank(root):
    studies = saved("rajpurkarlab/ReXrank", "8152f999", f"data/iu_xray/{REXRANK_TABLE}")
    (root / "rexrank").mkdir()
    (root / "rexrank" / REXRANK_TABLE).write_bytes(studies)
    blank(root / "iu_xray/images", (name for study in json.loads(studies).values() for name in study["image_path"]))
    replies, scores = (
        table("gssriram/MoERad", "2cc98d4d", f"results/iu_xray/{n}.csv") for n in ("preds", "report_scores")
    )
    replies.columns = ["source_id", "reply"]
    run = medtasks.score("rexrank_iu_xray", replies, data_dir=root, meteor=False, cleaning="r2gen", quiet=True)
    found, own = run.results["rexrank_iu_xray"], scores["bleu_score"].mean()
    print(f"MoERad: BLEU {found['rexrank_bleu']:.6f}; its own file {own:.6f}; corpus BLEU-2 {found['bleu_2']:.3f}")


def medbullets():
    rows = json.loads(saved("mi-iro/MedEvalKit-master", "1294043a", "eval_results/{}/Medbullets_op4/results.json"))
    golds = [Reference(row["question"], row["answer"], True, tuple(row["choices"])) for row in rows]
    found = counted(OptionsScorer({}), golds, [row["response"] for row in rows])
    print(f"Medbullets: {found}; its own file {sum(row['correct'] for row in rows)}")


def llava_med():
    for name in ("vqa_rad", "slake", "pathvqa"):
        path = f"OUTPUTS_jsonl/eval_qualitative/eval_llavamed_{name}_IN.json"
        rows = json.loads(saved("momot12/FM_MedVQA", "5cc8f27b", path))
        rows = [row for row in rows if row.get("original_gt") in ("yes", "no")]
        golds = [Reference("", row["original_gt"], True) for row in rows]
        print(f"LLaVA-Med 1.5, {name}: {counted(LlavaMedScorer({}), golds, [row['original_pred'] for row in rows])}")


def breastmnist():
    path = "predictions/breastmnist_test_[AUC]0.913_[ACC]0.846@resnet18_224_1.csv"
    columns = ["source_id", "Malignant", "Benign (or normal)"]
    chances = table("ishanmitra/medmnist-streamlit", "c41532e4", path, names=columns)
    found = medtasks.score("multimed_breast_cancer", chances, quiet=True).results["multimed_breast_cancer"]
    print(
        f"BreastMNIST: accuracy {found['accuracy']:.1f}, AUROC {found['auroc']:.3f}; its file's name has 0.846, 0.913"
    )


def chexnet(root):
    chances = table("jrzech/reproduce-chexnet", "a011a9ab", "pretrained/preds.csv")
    folder, name = root / "nih_chestxray14", "Data_Entry_2017_v2020.csv"
    blank(folder / "images", chances["Image Index"])
    (folder / name).write_bytes(
        gzip.decompress(saved("mlmed/torchxrayvision", "f4087a0b", f"torchxrayvision/data/{name}.gz"))
    )
    (folder / "test_list.txt").write_text("\n".join(chances["Image Index"]))
    task = "motor_diagnosis_chestxray14"
    run = medtasks.score(task, chances.rename(columns={"Image Index": "source_id"}), data_dir=root, quiet=True)
    own = table("jrzech/reproduce-chexnet", "a011a9ab", "pretrained/aucs.csv")["auc"].mean()
    print(f"CheXNet: AUROC {run.results[task]['auroc']:.6f}; its own file {own:.6f}")


def chexpert(root):
    def read(path):
        return table("rajpurkarlab/cheXpert-test-set-labels", "a03eb343", path).rename(columns={"Study": "source_id"})

    labels = ["Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Pleural Effusion"]
    truth = read("groundtruth.csv").assign(image=lambda rows: rows["source_id"] + ".png")
    blank(root / "studies", truth["image"])
    truth.to_csv(root / "studies/truth.csv", index=False)
    arguments = {"table": "truth.csv", "kind": "labels", "answer_column": labels}
    arguments |= {"image_column": "image", "id_column": "source_id"}
    block = {"hooks": "table.Table", "sources": ["studies"], "arguments": arguments}
    (root / "task.yaml").write_text(json.dumps({"task": "chexpert_test", "medtasks": block}))
    readers = pd.concat(
        read(f"radiologists/benchmark_radiologists/{name}.csv")[["source_id", *labels]].assign(reader=name)
        for name in ("bc4", "bc6", "bc8")
    )
    for model in ("jfaboy", "sensexdr", "yww211"):
        chances = read(f"example_models/predictions/standard/{model}_predictions.csv")
        run = medtasks.score(str(root / "task.yaml"), chances, data_dir=root, quiet=True)
        under = run.against_readers(readers)["under_curve"].sum() / len(labels)
        print(f"CheXpert, {model}: AUROC {run.results['chexpert_test']['auroc']:.3f}; {under:.1f} radiologists under")


if __name__ == "__main__":
    medbullets()
    llava_med()
    breastmnist()
    with TemporaryDirectory() as folder:
        for reproduce in (rexrank, chexpert, chexnet):
            reproduce(Path(folder))
