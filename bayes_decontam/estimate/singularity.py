"""Whether the labels can be unmixed at all."""

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import Verdict, listing


def singularity_verdict(pi: FloatArray, classes: pd.Index) -> Verdict:
    """Whether draws of Π are so near to singular that two labels are nearly the same mixture."""
    smallest = np.median(np.linalg.svd(pi[:: max(len(pi) // 100, 1)], compute_uv=False)[:, -1])
    found = f"Π's smallest singular value is {smallest:.2f}"
    if smallest >= 0.12:
        return Verdict("singularity", "pass", f"{found}, well clear of 0.")
    weights = np.abs(np.linalg.svd(pi.mean(axis=0))[0][:, -1])
    return Verdict(
        "singularity",
        "fail",
        f"{found}: Π is nearly singular. {listing(classes[weights > 0.7 * weights.max()])} "
        "can hardly be told from a blend of the other labels, which puts every label in doubt.",
        "Merge labels that mean the same, and blank those that were given at random.",
    )
