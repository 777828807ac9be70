"""Whether the labels can be unmixed at all."""

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.verdicts import Verdict, listing

# A label with less than this share of its own class is mostly background.
_FAINT = 0.3


def singularity_verdict(pi: FloatArray, classes: pd.Index) -> Verdict:
    """Whether draws of Π are so near to singular that two labels are nearly the same mixture."""
    smallest = np.median(np.linalg.svd(pi[:: max(len(pi) // 100, 1)], compute_uv=False)[:, -1])
    found = f"Π's smallest singular value is {smallest:.2f}"
    if smallest >= 0.12:
        return Verdict("singularity", "pass", f"{found}, well clear of 0.")
    mean = pi.mean(axis=0)
    weights = np.abs(np.linalg.svd(mean)[0][:, -1])
    alike = np.flatnonzero(weights > 0.7 * weights.max())
    return Verdict(
        "singularity",
        "fail",
        f"{found}: Π is nearly singular. {listing(classes[alike])} "
        "can hardly be told from a blend of the other labels, which puts every label in doubt.",
        _remedy(mean, alike, classes),
    )


def _remedy(pi: FloatArray, alike: IntArray, classes: pd.Index) -> str:
    """Tell a faint class from two names for one class, and from a label given at random."""
    faint = alike[np.diag(pi)[alike] < _FAINT]
    commonest = pi[alike].argmax(axis=1)
    one_background = len(alike) == 2 and len(faint) == 1 and commonest[0] == commonest[1]
    if len(classes) == 2 or one_background:
        remedy = (
            "The samples differ little, as when a signal is weak: add rows, or a richer sample."
        )
        has_pure = np.isclose(np.diag(pi)[alike], 1).any()
        return remedy if has_pure else f"{remedy} Pass a label that is known to be clean as pure."
    if len(alike) == 2:
        return "If the two labels mean the same, merge them. Otherwise verify rows of both."
    return "If a label was given at random, blank it. Otherwise verify some of its rows."
