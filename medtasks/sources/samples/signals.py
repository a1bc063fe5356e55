"""Samples of the sources that are no images: EEG, proteins and single cells."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from medtasks.core.errors import require
from medtasks.core.hashing import stable_random
from medtasks.sources.samples import made, writes

_RATE, _CUE_SECONDS, _SECONDS = 160, 4.1, 37
_CHANNELS = ("Fp1", "Fp2", "Fc3", "Fcz", "Fc4", "C3", "Cz", "C4", "Cp3", "Cpz", "Cp4", "Oz")
_DAMPED = {4: {"T1": ["C4"], "T2": ["C3"]}, 6: {"T1": ["C3", "C4"], "T2": ["Cz"]}}


@writes("eegmmidb")
def _eegmmidb(folder: Path) -> None:
    """Ten generated subjects. As in real EEG, imagining a movement damps the mu and beta rhythms over its cortex."""
    for subject in range(1, 11):
        for run in _DAMPED:
            _write_run(folder / f"S{subject:03}/S{subject:03}R{run:02}.edf", run, np.random.default_rng([subject, run]))


def _write_run(path: Path, run: int, random: np.random.Generator) -> None:
    edfio = require("edfio", "multimed")
    seconds = np.arange(_SECONDS * _RATE) / _RATE
    texts = [text for cue in random.permutation(["T1", "T2"] * 2) for text in ("T0", str(cue))] + ["T0"]
    events = [edfio.EdfAnnotation(round(n * _CUE_SECONDS, 1), _CUE_SECONDS, text) for n, text in enumerate(texts)]
    hertz, signals = np.fft.rfftfreq(len(seconds), 1 / _RATE), []
    for channel in _CHANNELS:
        trace = 25 * np.fft.irfft(np.fft.rfft(random.normal(size=len(seconds))) / np.sqrt(1 + hertz))
        if channel in ("C3", "Cz", "C4"):
            gain = np.ones(len(seconds))
            for event in events:
                if channel in _DAMPED[run].get(event.text, ()):
                    gain[(seconds > event.onset + 0.3) & (seconds < event.onset + _CUE_SECONDS)] = 0.3
            phase = 2 * np.pi * random.uniform(9.5, 11.5) * seconds + random.normal(0, 0.05, len(seconds)).cumsum()
            trace += gain * (18 * np.sin(phase) + 8 * np.sin(2 * phase))
        signals.append(edfio.EdfSignal(trace, _RATE, label=channel.ljust(4, "."), physical_dimension="uV"))
    edfio.Edf(signals, annotations=events).write(made(path))


# The residues of each element, and the angle and dihedral, in degrees, of its Cα trace.
_HELIX, _STRAND, _TURN = ("AELKMQR", 91, 50), ("VITYFW", 122, -170), ("GPNDS", 105, -75)
_STEP = 3.8  # Å


@writes("proteins")
def _proteins(folder: Path) -> None:
    """Twenty generated chains whose sequence sets their shape: helices and strands, joined by turns."""
    gemmi = require("gemmi", "multimed")
    for number in range(1, 21):
        random, elements = stable_random("protein", number), []
        for _ in range(3):
            elements += random.choice([[_HELIX] * random.randint(8, 12), [_STRAND] * random.randint(5, 7)])
            elements += [_TURN] * random.randint(2, 4)
        sequence = "".join(random.choice(residues) for residues, _, _ in elements)
        names = gemmi.expand_one_letter_sequence(sequence, gemmi.ResidueKind.AA)
        text = "".join(
            f"ATOM  {n:5}  CA  {name} A{n:4}    {x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00           C\n"
            for n, (name, (x, y, z)) in enumerate(zip(names, _trace(elements), strict=True), start=1)
        )
        if number % 2:
            (folder / f"made{number:02}.pdb").write_text(text + "END\n")
        else:
            structure = gemmi.read_pdb_string(text)
            structure.setup_entities()
            structure.make_mmcif_document().write_file(str(folder / f"made{number:02}.cif"))


def _trace(elements: list[tuple[str, int, int]]) -> NDArray[np.float64]:
    from scipy.spatial.transform import Rotation

    frame, steps = Rotation.identity(), []
    for _, angle, dihedral in elements:
        frame *= Rotation.from_euler("XZ", [dihedral, 180 - angle], degrees=True)
        steps.append(frame.apply([_STEP, 0, 0]))
    return np.cumsum(steps, axis=0)


_MARKERS = {
    "B cell": "CD79A CD79B MS4A1 CD19 BANK1 IGHM TCL1A CD74",
    "T cell": "CD3D CD3E CD3G IL7R CD2 LCK TRAC LTB",
    "natural killer cell": "NKG7 GNLY KLRD1 PRF1 GZMB KLRF1 CST7 FGFBP2",
    "monocyte": "CD14 LYZ S100A8 S100A9 FCN1 VCAN CSF1R LST1",
    "dendritic cell": "FCER1A CD1C CLEC10A FLT3 CST3 HLA-DQA1 HLA-DPB1 ENHO",
    "platelet": "PPBP PF4 GP9 ITGA2B TUBB1 GNG11 NRGN CLU",
}
_EVERYWHERE = "ACTB GAPDH B2M TMSB4X EEF1A1 FTL FTH1 UBC PTMA TPT1 MALAT1 MT-CO1 RPL13 RPS18"
_DONORS, _CELLS = 50, 200


@writes("single_cell")
def _single_cell(folder: Path) -> None:
    """Generated counts for blood cells of fifty donors, each type high in its usual markers, and invented DNA."""
    import pandas as pd
    from scipy import sparse

    random = np.random.default_rng(0)
    owner = {gene: kind for kind, genes in _MARKERS.items() for gene in genes.split()}
    genes = [*owner, *_EVERYWHERE.split()]
    kinds = [list(_MARKERS)[cell % len(_MARKERS)] for cell in range(_CELLS)]
    means = np.array([[1 if owner.get(gene, kind) == kind else 0.04 for gene in genes] for kind in kinds])
    means *= random.lognormal(2.5, 0.8, len(genes)) * random.lognormal(0, 0.3, (_CELLS, 1))
    counts = random.poisson(means * random.gamma(2, 0.5, means.shape))
    donors = [f"donor{cell * _DONORS // _CELLS}" for cell in range(_CELLS)]
    obs = pd.DataFrame({"cell_type": kinds, "tissue": "blood", "donor_id": donors}, dtype=object)
    obs.index = pd.Index([f"cell{cell}" for cell in range(_CELLS)], dtype=object)
    var = pd.DataFrame({"feature_name": genes}, dtype=object)
    var.index = pd.Index([f"gene{column}" for column in range(len(genes))], dtype=object)
    cells = require("anndata", "multimed").AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs, var)
    cells.write_h5ad(folder / "blood.h5ad")
    records = (f">{gene}\nATG{''.join(random.choice(list('ACGT'), 57))}\n" for gene in genes[::2])
    (folder / "genes.fasta").write_text("".join(records))
