"""Image–report similarities and recall at K, a block of rows at a time so that the whole matrix is never held."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike, NDArray

from medtasks.metrics.arrays import Floats, Indices, MetricInputError, ratio
from medtasks.metrics.overlap import count_ngrams, text_ids

Similarity = Callable[[slice], Floats]
"""Those images' scores against every report. `matrix.__getitem__` is one."""

_ABOVE_ANY_COSINE = 2.0


def cosine_similarity(images: ArrayLike, reports: ArrayLike) -> Similarity:
    """From two (n, d) arrays of embeddings. Identical embeddings tie exactly, and one of zeros scores 0."""
    rows, columns = np.ascontiguousarray(images, dtype=float), np.ascontiguousarray(reports, dtype=float)
    if rows.ndim != 2 or rows.shape != columns.shape:
        raise MetricInputError(
            f"The images' embeddings have shape {rows.shape} and the reports' {columns.shape}. "
            "Give one vector for each, all of one length."
        )
    rows, columns = _unit_rows(rows), _unit_rows(columns)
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
    if not np.isfinite(vectors).all():
        raise MetricInputError("An embedding holds NaN or infinity. If the model ran in float16, try float32.")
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


@dataclass(frozen=True)
class Hits:
    """Each query's chance of a hit, a column for each of `KS`. Recall is the mean over queries.

    Only the query's own row counts in `i2r` and `r2i`. Any row with an identical report counts in the other two.
    """

    i2r: Floats
    r2i: Floats
    i2r_same_text: Floats
    r2i_same_text: Floats


def retrieval_hits(similarity: Similarity, groups: ArrayLike) -> Hits:
    """`similarity` is asked for each block twice, and must give the same scores."""
    labels = np.array([np.arange(np.size(groups)), groups], dtype=np.intp)  # own row, same text
    size = labels.shape[1]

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
    return Hits(*(_expected_hits(*standing) for standing in (i2r[0], r2i[0], i2r[1], r2i[1])))


def chance_hits(groups: ArrayLike) -> Hits:
    """What a random order earns, and so what constant scores do."""
    copies = _copies(groups)
    everyone = np.full_like(copies, len(copies))
    own, same_text = _expected_hits(0, everyone, 1), _expected_hits(0, everyone, copies)
    return Hits(own, own, same_text, same_text)


def ceiling_hits(groups: ArrayLike) -> Hits:
    """What perfect scores earn, given that identical reports cannot be told apart."""
    copies = _copies(groups)
    own, same_text = _expected_hits(0, copies, 1), _expected_hits(0, copies, copies)
    return Hits(own, own, same_text, same_text)


def _copies(groups: ArrayLike) -> Indices:
    _, group, sizes = np.unique(np.asarray(groups), return_inverse=True, return_counts=True)
    return sizes[group]


def _blocks(similarity: Similarity, labels: Indices) -> Iterator[tuple[slice, int, Floats, NDArray[np.bool_]]]:
    """Each block of scores once for each row of `labels`, with the cells that are right by that row."""
    size = labels.shape[1]
    height = 1 + _BLOCK_CELLS // max(size, 1)
    for start in range(0, size, height):
        block = slice(start, min(start + height, size))
        scores = similarity(block)
        if scores.shape != (block.stop - start, size) or np.isnan(scores).any():
            raise MetricInputError(
                f"The similarities of images {start + 1:,} to {block.stop:,} hold NaN or have the wrong shape. "
                f"Give each image a number for each of the {size:,} reports."
            )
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
