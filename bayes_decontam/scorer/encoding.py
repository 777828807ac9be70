"""Features of any kind as a numeric matrix. No step here sees a label.

Each step holds plain arrays and lists, so that it can be stored. Stored scorers name these classes
and their fields: to change what a step does, add another.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.inputs.columns import Role, as_numbers, column_roles
from bayes_decontam.inputs.containers import as_frame, is_sparse

_MOST_CATEGORIES = 200
_MOST_TERMS = 30_000
# A wider sparse matrix is taken for counts of words or the like, and left to linear models.
_WIDEST_SPARSE_TABLE = 300
_TERMS: dict[str, dict[str, Any]] = {
    "words": {"ngram_range": (1, 2), "token_pattern": r"\w+|[^\w\s]"},
    # Pieces of words serve misspellings, inflections and scripts without spaces.
    "pieces": {"analyzer": "char_wb", "ngram_range": (3, 4)},
}


@dataclass(frozen=True, eq=False)
class Scaling:
    """Subtracts a centre, unless that is None, and divides by a scale."""

    centre: FloatArray | None
    scale: FloatArray

    @classmethod
    def fit(cls, matrix: Any) -> Self:
        """To unit variance, and for a dense matrix to zero mean."""
        return cls.of(StandardScaler(with_mean=not is_sparse(matrix)).fit(matrix))

    @classmethod
    def of(cls, scaler: Any) -> Self:
        """What a fitted StandardScaler does."""
        scale = scaler.scale_ if scaler.with_std else np.ones(scaler.n_features_in_)
        return cls(scaler.mean_ if scaler.with_mean else None, scale)

    def __call__(self, matrix: Any) -> Any:
        if is_sparse(matrix):
            return sparse.csr_array(matrix) @ sparse.diags_array(1 / self.scale)
        return (matrix if self.centre is None else matrix - self.centre) / self.scale


@dataclass(frozen=True, eq=False)
class Numbers:
    """Standardised columns with outliers drawn in. A gap becomes the median and a flag."""

    positions: list[int]
    medians: FloatArray
    flagged: IntArray
    first: Scaling
    second: Scaling
    weight: float

    @classmethod
    def fit(cls, frame: pd.DataFrame, positions: list[int], weight: float) -> tuple[Self, Any]:
        """Return the step and its output."""
        values = _numbers(frame, positions)
        missing = np.isnan(values)
        medians = np.nanmedian(np.where(missing.all(axis=0), 0, values), axis=0)
        flagged = np.flatnonzero(missing.any(axis=0))
        values = _filled(values, medians, flagged)
        first = Scaling.fit(values)
        values = _tame_outliers(first(values))
        second = Scaling.fit(values)
        return cls(positions, medians, flagged, first, second, weight), weight * second(values)

    def __call__(self, frame: pd.DataFrame) -> Any:
        values = _filled(_numbers(frame, self.positions), self.medians, self.flagged)
        return self.weight * self.second(_tame_outliers(self.first(values)))


@dataclass(frozen=True, eq=False)
class Categories:
    """A column for each value, and if `pooled`, one more for all rare and new values."""

    position: int
    values: list[str]
    pooled: bool

    @classmethod
    def fit(cls, frame: pd.DataFrame, position: int) -> tuple[Self, Any]:
        """Return the step and its output."""
        counts = _text(frame, position).value_counts().sort_index()
        pooled = len(counts) >= _MOST_CATEGORIES
        step = cls(position, sorted(counts.nlargest(_MOST_CATEGORIES - 1).index), pooled)
        return step, step(frame)

    def __call__(self, frame: pd.DataFrame) -> Any:
        codes = pd.Index(self.values).get_indexer(pd.Index(_text(frame, self.position)))
        return sparse.eye_array(len(self.values) + 1, len(self.values) + self.pooled).tocsr()[codes]


@dataclass(frozen=True, eq=False)
class Terms:
    """The tf-idf of a text's words or pieces of words, at unit length."""

    position: int
    kind: str
    terms: list[str]
    idf: FloatArray

    @classmethod
    def fit(cls, frame: pd.DataFrame, position: int, kind: str) -> tuple[Self, Any]:
        """Return the step and its output."""
        vectorizer = _vectorizer(kind, max_features=_MOST_TERMS)
        matrix = vectorizer.fit_transform(_text(frame, position))
        terms = list(vectorizer.get_feature_names_out())
        return cls(position, kind, terms, vectorizer.idf_), matrix

    def __call__(self, frame: pd.DataFrame) -> Any:
        vectorizer = _vectorizer(self.kind, vocabulary=self.terms)
        vectorizer.idf_ = self.idf
        return vectorizer.transform(_text(frame, self.position))


@dataclass(frozen=True, eq=False)
class Encoder:
    """A fitted encoding. Sparse features and text give a sparse matrix, all else a dense one.

    Attributes
    ----------
    roles : dict or None
        The role of each column; None for sparse features.
    steps : list
        Each gives some of the encoded columns.
    n_table_columns : int
        How many of the encoded columns, from the first, are numbers and categories.
    """

    roles: dict[Any, Role] | None
    steps: list[Any]
    n_table_columns: int

    @classmethod
    def fit(cls, features: Any) -> tuple[Self, Any]:
        """Return the encoder and the encoded features."""
        if is_sparse(features):
            matrix = _finite_sparse(features)
            n_rows, n_columns = matrix.shape
            if n_columns <= _WIDEST_SPARSE_TABLE:
                encoder = cls(None, [Scaling.fit(matrix)], n_columns)
            else:
                length = np.sqrt(np.sum(matrix.data**2) / n_rows) or 1.0
                encoder = cls(None, [Scaling(None, np.full(n_columns, length))], 0)
            return encoder, encoder.transform(matrix)
        frame, roles = as_frame(features), column_roles(features)
        numbers, categories, texts = (
            [position for position, found in enumerate(roles.values()) if found == role]
            for role in ("numeric", "categorical", "text")
        )
        # A text has about unit length, so many standardised numbers would drown it.
        weight = len(numbers) ** -0.5 if numbers and texts else 1.0
        fitted: list[tuple[Any, Any]] = [Numbers.fit(frame, numbers, weight)] if numbers else []
        fitted += [Categories.fit(frame, position) for position in categories]
        n_table_columns = sum(part.shape[1] for _, part in fitted) if fitted or texts else 1
        fitted += [Terms.fit(frame, position, kind) for position in texts for kind in _TERMS]
        encoder = cls(roles, [step for step, _ in fitted], n_table_columns)
        return encoder, encoder._joined([part for _, part in fitted], len(frame))

    def transform(self, features: Any) -> Any:
        """Encode rows that have the columns of the fitted ones, in the same order."""
        if self.roles is None:
            rows = _finite_sparse(features)
        else:
            rows = as_frame(features.toarray() if is_sparse(features) else features)
        return self._joined([step(rows) for step in self.steps], rows.shape[0])

    def _joined(self, parts: list[Any], n_rows: int) -> Any:
        if not parts:
            return np.zeros((n_rows, 1))
        if self.roles is not None and "text" not in self.roles.values():
            dense = [part.toarray() if is_sparse(part) else part for part in parts]
            return np.ascontiguousarray(np.hstack(dense))
        matrix: Any = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
        # Trees need 32-bit indices.
        matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)
        return matrix


def _numbers(frame: pd.DataFrame, positions: list[int]) -> FloatArray:
    return np.array([as_numbers(frame.iloc[:, position]) for position in positions]).T


def _filled(values: FloatArray, medians: FloatArray, flagged: IntArray) -> FloatArray:
    missing = np.isnan(values)
    return np.hstack([np.where(missing, medians, values), missing[:, flagged]])


def _tame_outliers(standardised: Any) -> Any:
    return 3 * np.arcsinh(standardised / 3)


def _text(frame: pd.DataFrame, position: int) -> pd.Series:
    return frame.iloc[:, position].astype(str).fillna("").str.strip()


def _vectorizer(kind: str, **options: Any) -> Any:
    return TfidfVectorizer(sublinear_tf=True, **_TERMS[kind], **options)


def _finite_sparse(features: Any) -> Any:
    matrix = sparse.csr_array(features, dtype=float, copy=True)
    matrix.data[~np.isfinite(matrix.data)] = 0
    return matrix
