"""One sample of features for each label, stacked into rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.limits import check_classes, check_label_lengths
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.containers import as_container, is_sparse


def stack_samples(samples: Mapping[Any, Any]) -> tuple[Any, Any]:
    """Return labels and features, with the samples one below the other.

    pandas rows keep their names; if samples share names, a row is named (label, name).
    """
    check_classes(len(samples))
    check_label_lengths(samples, "the mapping of samples")
    if len(samples) < 2:
        raise InputError("A mapping of labels needs a sample for each of at least two classes.")
    parts = {label: as_container(rows, f"rows of {label!r}") for label, rows in samples.items()}
    empty = [label for label, part in parts.items() if part.shape[0] == 0]
    if empty:
        raise InputError(f"The sample of {listing(empty)} has no rows. Leave it out.")
    layouts = {label: _layout(part) for label, part in parts.items()}
    if len(set(layouts.values())) > 1:
        found = "; ".join(f"{label!r} has {layout}" for label, layout in layouts.items())
        raise InputError(f"The samples must have the same columns, but {found}.")

    sizes = [part.shape[0] for part in parts.values()]
    labels = pd.Series(list(parts)).repeat(sizes).to_numpy()
    first = next(iter(parts.values()))
    if is_sparse(first):
        from scipy import sparse

        return labels, sparse.vstack(list(parts.values()), format="csr")
    if isinstance(first, np.ndarray):
        return labels, np.concatenate(list(parts.values()))
    if not all(isinstance(rows, pd.Series | pd.DataFrame) for rows in samples.values()):
        return labels, pd.concat(parts.values(), ignore_index=True)
    stacked = pd.concat(parts.values())
    return labels, stacked if stacked.index.is_unique else pd.concat(parts, names=["label"])


def _layout(part: Any) -> str:
    if isinstance(part, pd.DataFrame):
        return f"the columns {sorted(map(str, part.columns))}"
    kind = "sparse rows" if is_sparse(part) else f"{type(part).__name__} rows"
    return f"{kind} of shape {part.shape[1:]}"
