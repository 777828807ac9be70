"""Features of any kind as a numeric matrix. No step here sees a label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from bayes_decontam.inputs.containers import is_sparse
from bayes_decontam.scorer.columns import LEFT_OUT, Role, as_frame, as_numbers, column_roles

_MOST_CATEGORIES = 200
_MOST_TERMS = 50_000


@dataclass(frozen=True)
class Encoder:
    """A fitted encoding. Sparse features and text give a sparse matrix, all else a dense one."""

    roles: dict[Any, Role] | None
    transformer: Any

    @classmethod
    def fit(cls, features: Any) -> tuple["Encoder", Any]:
        """Return the encoder and the encoded features."""
        if is_sparse(features):
            scale = _typical_length(_finite(features))
            encoder = cls(None, FunctionTransformer(_rescaled, kw_args={"scale": scale}))
            return encoder, encoder.transform(features)
        roles = {k: role for k, role in column_roles(features).items() if role not in LEFT_OUT}
        if not roles:
            return cls(roles, None), np.zeros((len(features), 1))
        transformer = _column_transformer(list(roles.values()))
        return cls(roles, transformer), transformer.fit_transform(_typed(features, roles))

    def transform(self, features: Any) -> Any:
        """Encode rows that have the columns of the fitted ones."""
        if self.roles is None:
            return self.transformer.transform(sparse.csr_array(features))
        if not self.roles:
            return np.zeros((len(features), 1))
        return self.transformer.transform(_typed(features, self.roles))


def _typed(features: Any, roles: dict[Any, Role]) -> pd.DataFrame:
    """The columns in use, as floats or text, and named by position."""
    frame = as_frame(features).reset_index(drop=True)
    return pd.DataFrame(
        {
            position: as_numbers(frame[name])
            if role == "numeric"
            else frame[name].astype(str).fillna("").str.strip()
            for position, (name, role) in enumerate(roles.items())
        }
    )


def _column_transformer(roles: list[Role]) -> ColumnTransformer:
    def columns(role: Role) -> list[int]:
        return [position for position, found in enumerate(roles) if found == role]

    has_text = "text" in roles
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
    # A text has length 1, so standardised numbers would drown it.
    weights = {"numeric": max(len(columns("numeric")), 1) ** -0.5} if has_text else None
    return ColumnTransformer(steps, sparse_threshold=float(has_text), transformer_weights=weights)


def _tf_idf() -> Any:
    shared = {"sublinear_tf": True, "max_features": _MOST_TERMS}
    return make_union(
        TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", **shared),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 4), **shared),
    )


def _tame_outliers(standardised: Any) -> Any:
    return 3 * np.arcsinh(standardised / 3)


def _finite(matrix: Any) -> Any:
    matrix = sparse.csr_array(matrix, dtype=float, copy=True)
    matrix.data[~np.isfinite(matrix.data)] = 0
    return matrix


def _typical_length(matrix: Any) -> float:
    return float(np.sqrt(np.sum(matrix.data**2) / matrix.shape[0])) or 1.0


def _rescaled(matrix: Any, scale: float) -> Any:
    return _finite(matrix) / scale
