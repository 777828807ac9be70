"""Whether the classes, once unmixed, can be matched to the labels' names in only one way."""

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import BoolArray, FloatArray
from bayes_decontam._base.verdicts import Verdict, listing
from bayes_decontam.algebra import is_recoverable, max_trace_order

# Two namings tie if, in this share of the draws, their traces lie this near for each label that
# they name differently. It is generous, since ladders bend near a tie and overstate the lead.
_NEAR, _SHARE_OF_DRAWS = 0.15, 0.1
_MOST_DRAWS = 50


def naming_verdicts(pi: FloatArray, classes: pd.Index) -> list[Verdict]:
    """Whether a second order of the true classes gives draws of Π nearly as large a trace.

    There is no verdict if Π is recoverable, which settles the names.
    """
    pi = pi[:: -(-len(pi) // _MOST_DRAWS)]
    if is_recoverable(pi).all():
        return []
    # Draw by draw, since the mean of draws that are named in two ways shows no tie.
    tied = np.mean([_renamed(draw) for draw in pi], axis=0) >= _SHARE_OF_DRAWS
    if not tied.any():
        return [Verdict("naming", "pass", "One naming of the classes suits the labels best.")]
    return [
        Verdict(
            "naming",
            "fail",
            f"The true classes behind {listing(classes[tied])} could trade names, and the labels "
            "would be right nearly as often. Π, the corrected labels and the risks may be those "
            "of the wrong naming, and their intervals too narrow.",
            "Look at a few rows that are surely of each such class, and correct enough labels "
            "that each is mostly of its own class.",
        )
    ]


def _renamed(pi: FloatArray) -> BoolArray:
    """The labels that get another class once the best naming is handicapped by `_NEAR` a label."""
    own = np.arange(len(pi))
    ordered = pi[:, max_trace_order(pi)]
    return np.asarray(max_trace_order(ordered - _NEAR * np.eye(len(pi))) != own)
