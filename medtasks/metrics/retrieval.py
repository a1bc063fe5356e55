"""Image–report similarities and recall at K, a block of rows at a time so that the whole matrix is never held."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike, NDArray

from medtasks.metrics.arrays import Floats, Indices, ratio
from medtasks.metrics.overlap import count_ngrams, text_ids

Similarity = Callable[[slice], Floats]
"""Those images' scores against every report. `matrix.__getitem__` is one."""

_ABOVE_ANY_COSINE = 2.0


def cosine_similarity(images: ArrayLike, reports: ArrayLike) -> Similarity:
    """From two (n, d) arrays of embeddings. Identical embeddings tie exactly, and one of zeros scores 0."""
    rows, columns = _unit_rows(np.array(images, dtype=float)), _unit_rows(np.array(reports, dtype=float))
    return lambda block: rows[block] @ columns.T


def text_similarity(generated: Sequence[str], pool: Sequence[str]) -> Similarity:
    """The TF-IDF cosine of words and word pairs, between the cleaned report written for each image and the pool's.

    A term weighs its count × (1 + ln((1 + n) / (1 + df))), with df from the pool. An identical text beats all others,
    even those with the same terms in another order. An empty one scores 0 throughout.
    """
    from scipy.sparse import hstack, vstack

    orders = count_ngrams(generated, pool, longest=2)
    frequency = np.concatenate([ngrams.document_frequency for ngrams in orders])
    vectors = hstack([vstack([ngrams.candidates, ngrams.references]) for ngrams in orders], format="csr")
    vectors.data *= (1 + np.log((1 + len(pool)) / (1 + frequency)))[vectors.indices]
    norms = np.sqrt((vectors**2).sum(axis=1))
    vectors.data = _on_grid(vectors.data / np.repeat(norms, np.diff(vectors.indptr)))
    rows, columns = vectors[: len(generated)], vectors[len(generated) :].T.tocsr()
    generated_ids, pool_ids = np.split(text_ids(chain(generated, pool)), [len(generated)])

    def similarity(block: slice) -> Floats:
        cosines: Floats = (rows[block] @ columns).toarray()
        cosines[(generated_ids[block, None] == pool_ids) & (cosines > 0)] = _ABOVE_ANY_COSINE
        return cosines

    return similarity


def _unit_rows(vectors: Floats) -> Floats:
    scaled = ratio(vectors, np.abs(vectors).max(axis=1, keepdims=True, initial=0), otherwise=0)  # squares stay finite
    return _on_grid(ratio(scaled, np.linalg.norm(scaled, axis=1, keepdims=True), otherwise=0))


def _on_grid(components: Floats) -> Floats:
    """Round unit vectors to multiples of 2⁻²⁶, so that their dot products need no rounding.

    Every partial sum is then a multiple of 2⁻⁵² below 2, which float64 holds exactly. Otherwise BLAS, whose order of
    addition varies with the place in the matrix, would break ties by chance.
    """
    return np.round(components * 2.0**26) / 2.0**26


KS = (1, 5, 10)
_BLOCK_CELLS = 2**21


def retrieval_hits(similarity: Similarity, groups: Indices) -> Floats:
    """Return four tables of each query's chance of a hit, with a column for each of `KS`. Recall is a column's mean.

    They are from image to report and back, where only the query's own row counts, and then both again, where any row
    of its group does. `similarity` is asked for each block twice, and must give the same scores.
    """
    size = len(groups)
    labels = np.array([np.arange(size), groups])  # own row, same group

    # A report's best right image can lie in any block, so its rivals can be counted only in a second pass.
    best_image = np.full((2, size), -np.inf)
    i2r = np.zeros((2, 3, size), dtype=np.intp)
    for block, kind, scores, right in _blocks(similarity, labels):
        right_scores = np.where(right, scores, -np.inf)
        i2r[kind, :, block] = _standing(scores, right, right_scores.max(axis=1))
        best_image[kind] = np.maximum(best_image[kind], right_scores.max(axis=0))
    r2i = np.zeros_like(i2r)
    for _, kind, scores, right in _blocks(similarity, labels):
        r2i[kind] += _standing(scores.T, right.T, best_image[kind])
    return np.array([_expected_hits(*standing) for standing in (i2r[0], r2i[0], i2r[1], r2i[1])])


def tied_hits(groups: Indices, is_perfect: bool) -> Floats:
    """Return the same for scores under which all rows tie or, if they are perfect, only those of the right group."""
    copies = np.bincount(groups)[groups]
    level = copies if is_perfect else np.full_like(copies, len(copies))
    own, same_group = _expected_hits(0, level, 1), _expected_hits(0, level, copies)
    return np.array([own, own, same_group, same_group])


def _blocks(similarity: Similarity, labels: Indices) -> Iterator[tuple[slice, int, Floats, NDArray[np.bool_]]]:
    """Each block of scores once for each row of `labels`, with the cells that are right by that row."""
    size = labels.shape[1]
    height = 1 + _BLOCK_CELLS // max(size, 1)
    for start in range(0, size, height):
        block = slice(start, start + height)
        scores = similarity(block)
        for kind, label in enumerate(labels):
            yield block, kind, scores, label[block, None] == label


def _standing(scores: Floats, right: NDArray[np.bool_], best: Floats) -> Indices:
    """For each row: the scores above its best right one, those level with it, and the right ones among the latter."""
    level = scores == best[:, None]
    return np.array([np.count_nonzero(cells, axis=1) for cells in (scores > best[:, None], level, level & right)])


def _expected_hits(above: Indices | int, level: Indices, right: Indices | int) -> Floats:
    """The places left after `above` are drawn from `level` without replacement; a miss draws none of the `right`."""
    miss = np.ones(len(level))
    hits = []
    for place in range(max(KS)):
        drawn = place - above
        left = np.maximum(level - drawn, right)
        miss = np.where(drawn >= 0, miss * (left - right) / left, miss)
        hits.append(1 - miss)
    return np.column_stack([hits[k - 1] for k in KS])
