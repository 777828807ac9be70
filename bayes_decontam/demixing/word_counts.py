"""Tables of word counts, read and checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.containers import as_column, as_container, is_sparse
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.weights import read_weights


@dataclass(frozen=True, eq=False, repr=False)
class WordCounts:
    """A sparse integer table of shape (documents, words), with their names and weights."""

    table: Any
    documents: pd.Index
    words: pd.Index
    weight: FloatArray

    @property
    def coords(self) -> dict[str, Any]:
        """The names, for xarray."""
        return {"word": self.words.to_numpy(), "document": self.documents.to_numpy()}

    @property
    def lengths(self) -> IntArray:
        """The count of all words in each document."""
        return np.asarray(self.table.sum(axis=1))

    @property
    def frequency(self) -> IntArray:
        """The count of each word in all documents."""
        return np.asarray(self.table.sum(axis=0))


def read_word_counts(
    counts: Any, vocabulary: Any, sample_weight: Any = None, frequencies: Any = None
) -> WordCounts:
    """Refuse anything but a table of whole counts, and empty the documents that have no weight."""
    values = as_container(counts, "counts")
    if values.ndim != 2:
        raise InputError(
            "The counts must be a table with a row for each document and a column for each word. "
            "For raw text, pass the output of scikit-learn's CountVectorizer."
        )
    numbered: list[pd.Index] = [pd.RangeIndex(size) for size in values.shape]
    documents, words = values.axes if isinstance(values, pd.DataFrame) else numbered
    if vocabulary is not None:
        words = _listed_words(vocabulary)
        if len(words) != values.shape[1]:
            raise InputError(
                f"The vocabulary has {len(words):,} words, but the counts have "
                f"{values.shape[1]:,} columns. Pass one word a column, and documents as rows."
            )
    documents, words = _plain_names(documents, "documents"), _plain_names(words, "words")
    try:
        table = csr_array(_numbers(values), dtype=float, copy=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"The counts must be numbers: {error}. Drop the other columns.") from error
    table.sum_duplicates()
    table.eliminate_zeros()
    whole = np.isfinite(table.data) & (table.data > 0) & (table.data == np.floor(table.data))
    if not whole.all():
        rows = np.unique(table.tocoo().row[~whole])
        raise InputError(
            f"The counts must be whole numbers from 0 up, but documents {listing(documents[rows])} "
            f"hold others, such as {table.data[~whole][0]:g}. Pass raw counts, not TF-IDF or "
            "frequencies, with 0 for an absent word."
        )
    weight: FloatArray = np.empty(0)
    if len(documents):
        weight = read_weights(
            RowIndex.of([counts], len(documents)), sample_weight, frequencies
        ).mass
        table = (table * (weight > 0)[:, None]).tocsr()
        table.eliminate_zeros()
    return WordCounts(table.astype(np.int64), documents, words, weight)


def _numbers(values: Any) -> Any:
    if is_sparse(values):
        return values
    if hasattr(values, "sparse"):
        return values.sparse.to_coo()
    return np.asarray(values, dtype=float)


def _listed_words(vocabulary: Any) -> pd.Index:
    if isinstance(vocabulary, Mapping):
        if set(vocabulary.values()) != set(range(len(vocabulary))):
            raise InputError("A mapping as vocabulary must give each word's column, from 0 up.")
        vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
    words: pd.Index = pd.Index(as_column(vocabulary, "vocabulary"))
    return words


def _plain_names(names: pd.Index, what: str) -> pd.Index:
    """Unique numbers or text, which is what a saved coordinate can hold."""
    plain = names if names.dtype.kind in "iu" else pd.Index([str(name) for name in names])
    if not plain.is_unique:
        raise InputError(
            f"The {what} {listing(plain[plain.duplicated()].unique())} are listed more than once. "
            "Add their counts up, or rename them."
        )
    return plain.rename(None)
