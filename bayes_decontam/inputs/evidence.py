"""What fitting needs to know of the evidence on each row's class."""

from typing import Protocol

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.weights import Weights


class Evidence(Protocol):
    """Candidate sets, or answers."""

    @property
    def index(self) -> RowIndex:
        """The user's names for the rows."""

    @property
    def classes(self) -> pd.Index:
        """The class names."""

    @property
    def findings(self) -> tuple[Verdict, ...]:
        """What was noticed while reading."""

    @property
    def weights(self) -> Weights:
        """How much each row counts."""

    @property
    def votes(self) -> FloatArray:
        """Each row's share of support for each class; zeros for a row with no evidence."""

    def resolve(self, rows: IntArray, scores: FloatArray | None) -> FloatArray:
        """Class probabilities of these rows, from their own evidence and scores alone."""


def normalise(weights: FloatArray) -> FloatArray:
    """Scale the last axis to sum to 1."""
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
