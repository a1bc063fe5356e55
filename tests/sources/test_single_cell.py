import anndata
import numpy as np
import pytest
from scipy import sparse

from medtasks.core.errors import DataError
from medtasks.sources import single_cell
from medtasks.sources.single_cell import CellFile, read_genes
from tests.support.signals import counts, write_cells

COUNTS = counts()
SCALED = (COUNTS - COUNTS.mean(axis=0)) / COUNTS.std(axis=0)


def rows(path):
    file = CellFile(path)
    return np.array([file.expression.of(row) for row in range(len(file.names))])


@pytest.mark.parametrize(
    "stored",
    [
        {"matrix": COUNTS.astype(np.int32)},
        {"matrix": sparse.csr_matrix(COUNTS)},
        {"matrix": sparse.csc_matrix(COUNTS)},
        {"matrix": np.log1p(COUNTS)},
        {"matrix": SCALED, "raw": sparse.csr_matrix(np.log1p(COUNTS))},
        {"matrix": SCALED, "layers": {"counts": COUNTS}},
    ],
)
def test_every_storage_gives_the_counts(tmp_path, monkeypatch, stored):
    monkeypatch.setattr(single_cell, "_BLOCK", 500)
    assert np.allclose(rows(write_cells(tmp_path, **stored)), COUNTS, rtol=1e-5)


def test_scaled_values_serve_where_there_are_no_others(tmp_path):
    assert np.allclose(rows(write_cells(tmp_path, SCALED)), SCALED)


def test_columns_are_found_in_any_spelling_and_missing_values_are_empty(tmp_path):
    file = CellFile(write_cells(tmp_path, COUNTS[:3], **{"Cell Type": [" B ", None, "Unknown"], "donor": [1, 2, 2]}))
    assert (file.column("cell_type"), file.column("donor"), file.column("x")) == (["B", "", ""], ["1", "2", "2"], None)


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_repeated_barcodes_are_told_apart(tmp_path):
    assert CellFile(write_cells(tmp_path, COUNTS[:3], names=["a", "b", "a"])).names == ["a", "b", "a#2"]


def test_a_truncated_file_is_named(tmp_path):
    path = write_cells(tmp_path, COUNTS)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(DataError, match=r"cells\.h5ad is truncated"):
        CellFile(path)


def test_a_missing_value_is_named(tmp_path):
    matrix = COUNTS.copy()
    matrix[7, 2] = np.nan
    with pytest.raises(DataError, match="row 7 of X has a missing"):
        rows(write_cells(tmp_path, matrix))


@pytest.mark.filterwarnings("ignore")
def test_a_real_file_in_the_old_layout_reads_as_in_anndata(shared):
    path = shared / "realdata/pbmc68k/10x_pbmc68k_reduced.h5ad"
    file, whole = CellFile(path), anndata.read_h5ad(path)
    assert file.column("bulk_labels") == list(whole.obs["bulk_labels"])
    assert (file.names, list(file.expression.genes)) == (list(whole.obs_names), list(whole.raw.var_names))
    assert np.allclose(np.log1p(rows(path)), whole.raw.X.toarray())


@pytest.mark.parametrize(
    "text",
    [
        ">CD3E\nACGTAC\n",
        "\ufeff\r\n>cd3e a note\r\nacg\r\n\r\ntac",
        ">CD3E\nAC\n>CD3EAP\nTTTTTTTTT\n>CD3E\nACGTAC\n",
        ">ENST1.1 cdna gene:ENSG1.2 gene_symbol:CD3E description:x\nACGTAC\n",
        ">ENST1.1|ENSG1.2|-|-|CD3E-201|CD3E|6|\nACGTAC\n",
        ">NM_1.4 Homo sapiens CD3 epsilon (CD3E), mRNA\nACGTAC\n",
    ],
)
def test_usual_headers_name_the_gene(tmp_path, text):
    (tmp_path / "genes.FA").write_text(text, newline="")
    assert read_genes(tmp_path, ["CD3E", "LYZ"]) == {"CD3E": "ACGTAC"}


@pytest.mark.parametrize(
    ("text", "message"), [("ACGT\n", "is not FASTA"), (">CD3E\nMQSGTHWRVLGLCLLSE\n", "is not DNA")]
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "genes.fa").write_text(text)
    with pytest.raises(DataError, match=f"genes.fa.* {message}"):
        read_genes(tmp_path, ["CD3E"])
