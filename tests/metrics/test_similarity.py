import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise

from medtasks.core.errors import MedtasksError
from medtasks.metrics.retrieval import cosine_similarity, text_similarity

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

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


@pytest.mark.parametrize(("images", "message"), [([[np.nan, 1]], "NaN"), ([[1, 2, 3]], "shape")])
def test_unusable_embeddings_are_refused(images, message):
    with pytest.raises(MedtasksError, match=message):
        cosine_similarity(images, [[1, 2]])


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
