"""Features of any kind as a numeric matrix. No step here sees a label."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from bayes_decontam.inputs.columns import LEFT_OUT, Role, as_numbers, column_roles
from bayes_decontam.inputs.containers import as_frame, is_sparse

_MOST_CATEGORIES = 200
_MOST_TERMS = 30_000
# A wider sparse matrix is taken for counts of words or the like, and left to linear models.
_WIDEST_SPARSE_TABLE = 300


@dataclass(frozen=True)
class Encoder:
    """A fitted encoding. Sparse features and text give a sparse matrix, all else a dense one.

    Attributes
    ----------
    roles : dict or None
        The role of each column; None for sparse features.
    transformer : scikit-learn transformer
    n_table_columns : int
        How many of the encoded columns, from the first, are numbers and categories.
    """

    roles: dict[Any, Role] | None
    transformer: Any
    n_table_columns: int

    @classmethod
    def fit(cls, features: Any) -> tuple[Self, Any]:
        """Return the encoder and the encoded features."""
        if is_sparse(features):
            matrix = _finite_sparse(features)
            if matrix.shape[1] <= _WIDEST_SPARSE_TABLE:
                encoder = cls(None, StandardScaler(with_mean=False).fit(matrix), matrix.shape[1])
            else:
                length = np.sqrt(np.sum(matrix.data**2) / matrix.shape[0]) or 1.0
                encoder = cls(None, FunctionTransformer(_divided, kw_args={"by": length}), 0)
            return encoder, encoder.transform(matrix)
        roles = column_roles(features)
        used = [role for role in roles.values() if role not in LEFT_OUT]
        if not used:
            return cls(roles, FunctionTransformer(_zeros), 1), _zeros(features)
        transformer = _column_transformer(used)
        matrix = _array(transformer.fit_transform(_typed(features, roles)))
        ends = [transformer.output_indices_[role].stop for role in ("numeric", "categorical")]
        return cls(roles, transformer, max(ends)), matrix

    def transform(self, features: Any) -> Any:
        """Encode rows that have the columns of the fitted ones."""
        rows = _finite_sparse(features) if self.roles is None else _typed(features, self.roles)
        return _array(self.transformer.transform(rows))


def _typed(features: Any, roles: dict[Any, Role]) -> pd.DataFrame:
    """The columns in use, as floats or text, and named by position."""
    frame = as_frame(features).reset_index(drop=True)
    columns = (
        as_numbers(frame[name]) if role == "numeric" else _as_text(frame[name])
        for name, role in roles.items()
        if role not in LEFT_OUT
    )
    return pd.DataFrame(dict(enumerate(columns)), index=frame.index)


def _as_text(column: pd.Series) -> pd.Series:
    return column.astype(str).fillna("").str.strip()


def _column_transformer(roles: list[Role]) -> ColumnTransformer:
    def columns(role: Role) -> list[int]:
        return [position for position, found in enumerate(roles) if found == role]

    numbers = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True),
        StandardScaler(),
        FunctionTransformer(_tame_outliers),
        StandardScaler(),
    )
    categories = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=_MOST_CATEGORIES
    )
    steps = [
        ("numeric", numbers, columns("numeric")),
        ("categorical", categories, columns("categorical")),
        *((f"text{position}", _tf_idf(), position) for position in columns("text")),
    ]
    if "text" not in roles:
        return ColumnTransformer(steps, sparse_threshold=0)
    # A text has about unit length, so many standardised numbers would drown it.
    weights = {"numeric": max(len(columns("numeric")), 1) ** -0.5}
    return ColumnTransformer(steps, sparse_threshold=1, transformer_weights=weights)


def _tf_idf() -> Any:
    shared = {"sublinear_tf": True, "max_features": _MOST_TERMS}
    return make_union(
        TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", **shared),
        # Pieces of words serve misspellings, inflections and scripts without spaces.
        TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), **shared),
    )


def _tame_outliers(standardised: Any) -> Any:
    return 3 * np.arcsinh(standardised / 3)


def _array(matrix: Any) -> Any:
    """Sparse matrices as sparse arrays, with the 32-bit indices that trees need."""
    if not is_sparse(matrix):
        return np.ascontiguousarray(matrix)
    matrix = sparse.csr_array(matrix)
    matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix)
    return matrix


def _finite_sparse(features: Any) -> Any:
    matrix = sparse.csr_array(features, dtype=float, copy=True)
    matrix.data[~np.isfinite(matrix.data)] = 0
    return matrix


def _divided(matrix: Any, by: float) -> Any:
    return matrix / by


def _zeros(features: Any) -> Any:
    return np.zeros((len(features), 1))
