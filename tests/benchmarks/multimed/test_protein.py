import json
import shutil

import pytest

from medtasks.core.errors import DataError
from medtasks.media.structures import SUFFIXES, read_chain
from medtasks.sources.signals import families
from tests.support.running import command, prepare, read_rows, write_rows
from tests.support.signals import atom, coil, pdb

TASK = "multimed_protein"
LAC = "MKPVTLYDVAEYAGVSYQTVSRVVNQASHVSAKTREKVEAAMAELNYIPNR"
CAPSID = "MDIRQGPKEPFRDYVDRFYKTLRAEQASQEVKNWMTETLLVQNANPDCKTILKALGPGATLEEMMTACQG"


def write(root, **sequences):
    (root / "proteins").mkdir()
    for name, sequence in sequences.items():
        (root / f"proteins/{name}.pdb").write_text(pdb(sequence, coil(len(sequence))))


def test_near_copies_are_one_family_and_a_shared_tag_is_not():
    tag = "MGSSHHHHHHSSGLVPRGSH"
    copies = [tag + LAC, LAC[3:-2], LAC.replace("Q", "E", 1)]
    family = families([*copies, tag + CAPSID])
    assert len({family[copy] for copy in copies}) == 1
    assert family[tag + CAPSID] != family[copies[0]]


def test_a_protein_is_on_one_side_and_a_repeat_counts_once(tmp_path):
    write(tmp_path, a=LAC, b=LAC, c=LAC[2:], d=CAPSID, e=CAPSID[:-4])
    sides = [
        sorted(len(item.gold.sequence) for item in prepare(TASK, tmp_path, split=s).items) for s in ("test", "train")
    ]
    assert sorted(sides) == [[49, 51], [66, 70]]


def test_the_budget_fits_the_longest_chain_and_a_longer_one_is_refused(tmp_path):
    write(tmp_path, a=(CAPSID + LAC + CAPSID)[:151])
    with pytest.raises(DataError, match=r"limit of 150 residues.*residue_limit=151"):
        prepare(TASK, tmp_path)
    prepared = prepare(TASK, tmp_path, residue_limit=151)
    assert len(prepared.items[0].target) < prepared.setup.task.max_gen_toks


def test_a_structure_without_protein_stops_the_task_unless_it_is_skipped(tmp_path):
    write(tmp_path, a=LAC)
    (tmp_path / "proteins/water.pdb").write_text(atom(1, "HOH", (0, 0, 0), name=" O  ", record="HETATM", element="O"))
    with pytest.raises(DataError, match=r"water\.pdb has no protein chain"):
        prepare(TASK, tmp_path)
    assert prepare(TASK, tmp_path, skip_missing=True).setup.stamps == ("partial",)


def test_predictions_may_name_pdb_and_mmcif_files(sample, tmp_path, capsys):
    root = sample("proteins")
    flags = "--tasks", TASK, "--metadata", f"data_dir={root}", "text_only=true"
    command(capsys, "export", "--out", tmp_path, *flags)
    shutil.copytree(root / "proteins", tmp_path / "folds")
    files = {read_chain(p).sequence: f"folds/{p.name}" for p in (tmp_path / "folds").iterdir() if p.suffix in SUFFIXES}
    replies = [{**row, "reply": files[row["meta"]["sequence"]]} for row in read_rows(tmp_path / "items.jsonl")]
    assert {reply["reply"][-3:] for reply in replies} == {"pdb", "cif"}
    printed = command(capsys, "score", "--json", "--predictions", write_rows(tmp_path / "p.jsonl", replies), *flags)
    assert json.loads(printed.out)["results"][TASK]["tm_score"] == pytest.approx(1, abs=1e-4)


def test_the_real_proteins_yield_test_items(shared, tmp_path):
    shutil.copytree(shared / "realdata/pdb", tmp_path / "proteins")
    test, train = (
        [len(item.gold.sequence) for item in prepare(TASK, tmp_path, split=s).items] for s in ("test", "train")
    )
    assert (len(test), sorted(test + train)) == (2, [51, 70, 82])
