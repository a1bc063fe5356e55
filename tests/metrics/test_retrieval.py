from itertools import permutations

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise

from medtasks.metrics import retrieval
from medtasks.metrics.retrieval import cosine_similarity, retrieval_hits, text_similarity, tied_hits

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

I2R, R2I, I2R_SAME_TEXT, R2I_SAME_TEXT = range(4)
GROUPS = np.repeat([7, 3, 5, 9], [12, 6, 1, 1])


def over_all_tie_orders(scores, right, ks):
    orders = np.array(list(permutations(range(len(scores)))))
    orders = orders[(scores[orders][:, :-1] >= scores[orders][:, 1:]).all(axis=1)]
    return [right[orders[:, :k]].any(axis=1).mean() for k in ks]


@pytest.mark.parametrize("seed", range(24))
def test_hits_equal_brute_force(seed, monkeypatch):
    ks, size = (1, 2, 3, 5, 10), 1 + seed % 6
    monkeypatch.setattr(retrieval, "KS", ks)
    monkeypatch.setattr(retrieval, "_BLOCK_CELLS", 8)
    rng = np.random.default_rng(seed)
    scores, groups = rng.choice([-np.inf, 0, 1], size=(size, size)), rng.integers(3, size=size)
    expected = [
        [over_all_tie_orders(*query, ks) for query in zip(direction, right, strict=True)]
        for right in (np.eye(size, dtype=bool), groups[:, None] == groups)
        for direction in (scores, scores.T)
    ]
    np.testing.assert_allclose(retrieval_hits(scores.__getitem__, groups), expected)


def test_constant_scores_give_chance():
    hits = retrieval_hits(np.zeros((20, 20)).__getitem__, GROUPS)
    np.testing.assert_allclose(hits, tied_hits(GROUPS, is_perfect=False))
    assert hits[I2R].mean(axis=0) == pytest.approx([1 / 20, 5 / 20, 10 / 20])
    assert hits[I2R_SAME_TEXT][0, 0] == pytest.approx(12 / 20)


def test_perfect_scores_give_the_ceiling():
    hits = retrieval_hits(np.equal.outer(GROUPS, GROUPS).astype(float).__getitem__, GROUPS)
    np.testing.assert_allclose(hits, tied_hits(GROUPS, is_perfect=True))
    assert hits[R2I].mean(axis=0) == pytest.approx([4 / 20, 12 / 20, 18 / 20])
    assert (hits[R2I_SAME_TEXT] == 1).all()


ALL = slice(None)


def test_cosine_equals_scikit_learn():
    images, reports = np.random.default_rng(0).normal(size=(2, 9, 768))
    images[0] = 0
    expected = pairwise.cosine_similarity(images, reports)
    np.testing.assert_allclose(cosine_similarity(images * 1e200, reports)(ALL), expected, atol=1e-7)


def test_identical_embeddings_tie_exactly_across_blocks():
    image, report = np.random.default_rng(0).normal(size=(2, 1, 771))
    similarity = cosine_similarity(image.repeat(203, axis=0), report.repeat(203, axis=0))
    assert len(np.unique(np.vstack([similarity(slice(0, 1)), similarity(slice(1, 8)), similarity(ALL)]))) == 1


def test_text_similarity_equals_scikit_learn():
    pool = ["no effusion no mass", "small left effusion", "heart is normal"]
    generated = ["no effusion", "left effusion effusion", "heart is"]
    tfidf = TfidfVectorizer(ngram_range=(1, 2))
    terms = tfidf.fit(pool + generated).vocabulary_
    tfidf.set_params(vocabulary=terms).fit(pool)
    expected = pairwise.cosine_similarity(tfidf.transform(generated), tfidf.transform(pool))
    np.testing.assert_allclose(text_similarity(generated, pool)(ALL), expected, atol=1e-7)


def test_identical_texts_tie_and_beat_a_reordering_with_the_same_terms():
    pool = [". a . b .", ". b . a .", ". a . b .", ""]
    scores = text_similarity([". a . b .", "", "a", "a"], pool)(ALL)
    assert scores[0, 0] == scores[0, 2] > scores[0, 1] > 0
    assert not scores[1].any()
    assert len(np.unique(scores[2:, :3])) == 1


def test_texts_with_no_words_score_nothing():
    assert not text_similarity(["", ""], ["", " "])(ALL).any()
