"""Features from prose."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from cvms._stored import Json, Shelf, check, list_of
from cvms.preprocessing._encoder import Encoder, EncoderSettings, Features
from cvms.preprocessing._outcomes import cross_fitting, stored_weights
from cvms.preprocessing._roles import is_prose
from cvms.preprocessing._table import Table

_MOST_TERMS = 30_000  # bounds the size of a saved model


def _vectorizer(**options: object) -> CountVectorizer:
    return CountVectorizer(ngram_range=(1, 2), binary=True, dtype=float, **options)


def _weighted(counts: sparse.sparray, rarities: np.ndarray) -> sparse.sparray:
    return normalize(counts @ sparse.diags_array(rarities))


@dataclass(frozen=True)
class ProseEncoder(Encoder):
    """Weighted sums of a text's TF-IDF, over its words and pairs of words.

    The weights are those of a ridge regression on the target. Without a target, they
    are the leading singular vectors (latent semantic analysis).
    """

    takes_text = True

    terms: dict[int, list[str]]  # by column; none that only a few rows hold
    weights: dict[int, np.ndarray]  # for each term, its IDF and then its weights

    @classmethod
    def fit(cls, table: Table, settings: EncoderSettings) -> Self:
        """Find the terms of each column of prose, and weigh them."""
        encoder = cls({}, {})
        for j in np.flatnonzero(~settings.skip[~table.is_number]).tolist():
            codes, levels = table.codes[j].take(table.rows), table.levels[j]
            if not is_prose(codes, levels, settings.min_count):
                continue
            vectorizer = _vectorizer(
                min_df=settings.min_count, max_features=_MOST_TERMS
            )
            try:
                counts = vectorizer.fit_transform(levels[code] or "" for code in codes)
            except ValueError:  # no term is common enough
                continue
            rarities = TfidfTransformer().fit(counts).idf_
            tfidf = _weighted(counts, rarities)
            if (outcomes := settings.outcomes()) is None:
                n_topics = min(settings.max_levels, *tfidf.shape)
                weights = randomized_svd(tfidf, n_topics, random_state=0)[2]
            else:
                ridge, folds = Ridge(fit_intercept=False), cross_fitting(len(codes))
                weights = np.atleast_2d(ridge.fit(tfidf, outcomes).coef_)
                held_out = cross_val_predict(ridge, tfidf, outcomes, cv=folds)
                held_out = held_out.reshape(outcomes.shape)
                settings.cross_fitted.setdefault(cls, []).extend(held_out.T)
            encoder.terms[j] = vectorizer.get_feature_names_out().tolist()
            encoder.weights[j] = np.vstack([rarities, weights], dtype=np.float32).T
        return encoder

    @property
    def features(self) -> Features:
        """One for each outcome, or singular vector."""
        widths = ((j, each.shape[1]) for j, each in self.weights.items())
        return [(j, f"_words{k}") for j, width in widths for k in range(1, width)]

    @cached_property
    def _vectorizers(self) -> dict[int, CountVectorizer]:
        return {j: _vectorizer(vocabulary=x).fit([]) for j, x in self.terms.items()}

    def write(self, table: Table, out: np.ndarray) -> None:
        """Fill `out`, reading each distinct text once."""
        for j, weights in self.weights.items():
            codes, rows = np.unique(table.codes[j][table.rows], return_inverse=True)
            texts = (table.levels[j][code] or "" for code in codes)
            tfidf = _weighted(self._vectorizers[j].transform(texts), weights[:, 0])
            own, out = np.split(out, [weights.shape[1] - 1])
            own[:] = (tfidf @ weights[:, 1:])[rows].T

    def notes(self) -> dict[int, str]:
        """Count the terms."""
        return {
            j: f"prose, read by {len(terms):,} words and pairs of words"
            for j, terms in self.terms.items()
        }

    def save(self, columns: list[Json], shelf: Shelf) -> None:
        """Add each column's terms and their weights."""
        for j, terms in self.terms.items():
            columns[j]["terms"] = terms
            columns[j]["weights"] = shelf.put("terms", self.weights[j])

    @classmethod
    def load(cls, columns: list[Json], shelf: Shelf) -> Self:
        """Undo `save`."""
        encoder = cls({}, {})
        for j, column in enumerate(columns):
            if "terms" in column:
                encoder.terms[j] = terms = list_of(column["terms"], str)
                encoder.weights[j] = stored_weights(
                    shelf, column["weights"], len(terms)
                )
                check(len(set(terms)) == len(terms), "terms")
        return encoder
