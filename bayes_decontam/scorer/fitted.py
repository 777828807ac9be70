"""The fitted models of all folds, which score new rows and can be stored."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.limits import check_scores
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.columns import read_features
from bayes_decontam.inputs.duplicates import row_keys

if TYPE_CHECKING:
    from bayes_decontam.scorer.blending import Blend
    from bayes_decontam.scorer.encoding import Encoder
    from bayes_decontam.scorer.learners import Learner

_REMEDY = "Pass the new rows' scores, or fit again from features."
_LEFT_OUT = "A saved fit does not keep this scorer:"
# Features in single precision leave rounding errors well below this.
_SAME_SCORE = 1e-3


@dataclass(frozen=True, eq=False)
class Parts:
    """What a scorer consists of.

    Attributes
    ----------
    n_classes : int
    row_shape, columns : list
        The layout that new rows must have; `columns` is None unless the features were a frame.
    folds : list of list of Learner
        The fitted learners of each fold.
    encoder, blend : Encoder and Blend, or None
        The default scorer's steps before and after its learners.
    """

    n_classes: int
    row_shape: list[int]
    columns: list[Any] | None
    folds: list[list[Learner]]
    encoder: Encoder | None
    blend: Blend | None


class Scorer:
    """The fitted models of all folds, as `cross_fit` and `from_bytes` return them."""

    # A default, as pickles from earlier releases lack it.
    _left_out: str | None = None

    def __init__(self, source: Parts | bytes) -> None:
        self._source = source

    @classmethod
    def checked_on(cls, features: Any, parts: Parts) -> Scorer:
        """A scorer that will be stored only if its plain form gives these rows the same scores."""
        scorer, plain = cls(parts), _as_plain(parts)
        if isinstance(plain, str):
            return scorer
        # The plain form may not even read the features, as with categories in text.
        with suppress(TypeError, ValueError):
            if np.abs(cls(plain).score(features) - scorer.score(features)).max() < _SAME_SCORE:
                return scorer
        scorer._left_out = (
            f"{_LEFT_OUT} as plain arrays it would give other scores, as happens with an option "
            "such as categorical_features."
        )
        return scorer

    @classmethod
    def from_bytes(cls, content: bytes) -> Scorer:
        """The scorer that `to_bytes` stored.

        The bytes are read at first use, and never run as code. If they are damaged, or hold no
        models, `score` raises an InputError that says so.
        """
        return cls(bytes(content))

    def to_bytes(self) -> bytes:
        """The scorer as compressed arrays, or only `why_not_stored` if that is not None."""
        from bayes_decontam.scorer.archive import write_archive

        if isinstance(self._source, bytes):
            return self._source
        plain = self._left_out or _as_plain(self._source)
        return write_archive({"left_out": plain} if isinstance(plain, str) else vars(plain))

    @property
    def why_not_stored(self) -> str | None:
        """Why this scorer cannot score new rows once it has been stored; None if it can."""
        plain = self._opened if isinstance(self._source, bytes) else _as_plain(self._source)
        return plain if isinstance(plain, str) else self._left_out

    @property
    def folds(self) -> list[list[Learner]]:
        """The fitted learners of each fold."""
        return self._parts.folds

    @property
    def encoder(self) -> Encoder | None:
        """How the default scorer reads the features; None with the user's estimator."""
        return self._parts.encoder

    def score(self, features: Any) -> FloatArray:
        """Return probabilities of shape (rows, classes) for new rows.

        Each row goes to the models of one fold, picked by its content. An average over the
        folds would be sharper than the out-of-fold scores, and would fill the cells differently.
        """
        parts = self._parts
        features = _in_fitted_layout(read_features(features), parts)
        check_scores(features.shape[0], parts.n_classes)
        row_folds = row_keys(features) % len(parts.folds)
        matrix = features if parts.encoder is None else parts.encoder.transform(features)
        scores = np.empty((len(row_folds), parts.n_classes))
        for fold, learners in enumerate(parts.folds):
            rows = np.flatnonzero(row_folds == fold)
            each = scores_of(learners, matrix, rows, parts.n_classes)
            scores[rows] = each[0] if parts.blend is None else parts.blend(each)
        return scores

    @property
    def _parts(self) -> Parts:
        if isinstance(self._opened, str):
            raise InputError(f"{self._opened} {_REMEDY}")
        return self._opened

    @cached_property
    def _opened(self) -> Parts | str:
        """The parts, or why there are none."""
        if isinstance(self._source, Parts):
            return self._source
        from bayes_decontam.scorer.archive import read_archive

        try:
            stored = read_archive(self._source)
            return str(stored["left_out"]) if "left_out" in stored else Parts(**stored)
        except Exception as error:
            return f"The stored scorer is damaged, or comes from a later release ({error})."


def scores_of(learners: list[Learner], matrix: Any, rows: IntArray, n_classes: int) -> FloatArray:
    """Scores of shape (learners, rows, classes)."""
    return np.array([learner.probabilities(matrix, rows, n_classes) for learner in learners])


def _as_plain(parts: Parts) -> Parts | str:
    """The parts in plain arrays and with names as text, or why they have no such form."""
    from bayes_decontam.scorer.plain_models import NotPlainError, PlainModel

    try:
        folds = [[replace(one, model=PlainModel.of(one.model)) for one in f] for f in parts.folds]
    except NotPlainError as error:
        return (
            f"{_LEFT_OUT} its {error} can be stored only as a pickle, "
            "and loading a pickle can run any code."
        )
    # A tree's arrays are not among scikit-learn's public names.
    except AttributeError as error:
        return f"{_LEFT_OUT} it cannot be read from this version of scikit-learn ({error})."
    columns = parts.columns and list(map(str, parts.columns))
    if columns and len(set(columns)) < len(columns):
        return f"{_LEFT_OUT} two features have the same name as text."
    encoder = parts.encoder
    if encoder is not None and encoder.roles is not None:
        encoder = replace(encoder, roles={str(name): role for name, role in encoder.roles.items()})
    return replace(parts, columns=columns, folds=folds, encoder=encoder)


def _in_fitted_layout(features: Any, parts: Parts) -> Any:
    if parts.columns is not None and isinstance(features, pd.DataFrame):
        # A stored scorer knows the names as text.
        places = {str(name): place for place, name in enumerate(features.columns)}
        places |= {name: place for place, name in enumerate(features.columns)}
        if absent := [name for name in parts.columns if name not in places]:
            raise InputError(f"The new features lack the columns {listing(absent)}. Add them.")
        return features.iloc[:, [places[name] for name in parts.columns]]
    if list(features.shape[1:]) != parts.row_shape:
        raise InputError(
            f"Each new row has shape {features.shape[1:]}, but the fitted ones had "
            f"{tuple(parts.row_shape)}. Pass the same features."
        )
    if parts.columns is not None:
        return pd.DataFrame(features, columns=parts.columns)
    return features.to_numpy() if isinstance(features, pd.Series | pd.DataFrame) else features
