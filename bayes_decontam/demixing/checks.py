"""Whether the samples can be demixed into as many classes as were asked for."""

import numpy as np
import xarray as xr
from scipy.special import chdtrc

from bayes_decontam._base.arrays import BoolArray, FloatArray
from bayes_decontam._base.verdicts import InputError, Verdict, listing

# Cross-fitting makes the folds depend on each other, which fattens the statistic's tail.
_SIGNIFICANCE = 1e-4


def read_class_count(value: object, name: str, n_samples: int, samples: str) -> int:
    """Refuse a number of classes that so many samples cannot reveal."""
    if not isinstance(value, int | np.integer) or value < 2:
        raise InputError(f"{name} must be a whole number of at least 2, not {value!r}.")
    if value > n_samples:
        raise InputError(
            f"{name} is {value}, but there are only {n_samples} {samples}, and demixing needs at "
            f"least as many. Lower {name}, or add {samples} with other mixtures."
        )
    return int(value)


def inertias(table: FloatArray) -> FloatArray:
    """Pearson's statistic by axis of correspondence analysis. The first axis is the margins'."""
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    scaled = table / np.sqrt(np.outer(table.sum(axis=1), table.sum(axis=0)))
    return np.asarray(table.sum() * np.linalg.svd(scaled, compute_uv=False) ** 2)


def distinct_mixtures(table: FloatArray) -> int:
    """The least rank that a table of counts by (region, sample) is consistent with.

    Mixtures of k classes give a table of rank k at most. Each rank is tested by the part of
    Pearson's statistic that correspondence analysis leaves beyond it.
    """
    table = table.reshape(-1, table.shape[-1])
    inertia = inertias(table)
    n_rows, n_columns = (np.count_nonzero(table.any(axis=axis)) for axis in (1, 0))
    for rank in range(1, len(inertia)):
        freedom = (n_rows - rank) * (n_columns - rank)
        if chdtrc(freedom, inertia[rank:].sum()) > _SIGNIFICANCE:
            return rank
    return max(len(inertia), 1)


def refuse_identical(found: int, samples: str) -> None:
    """Refuse samples that show a single mixture."""
    if found == 1:
        raise InputError(
            f"The {samples} look identical: either they hold the same mixture, or the data are "
            f"too few or too weak to tell them apart. Nothing can be demixed. Add {samples} with "
            "other mixtures, more data, or better features."
        )


def mixtures_verdict(found: int, asked: int, name: str, samples: str) -> Verdict:
    """Judge whether the samples differ in enough ways."""
    if found >= asked:
        message = f"The {samples} hold at least {asked} distinct mixtures."
        return Verdict("distinct_mixtures", "pass", message)
    return Verdict(
        "distinct_mixtures",
        "fail",
        f"The {samples} show only {found} distinct mixtures, and the rest are blends of those, so "
        f"{name}={asked} is not identified: the split beyond {found} is arbitrary.",
        f"Set {name}={found}, or add {samples} with other mixtures.",
    )


def class_count_verdict(found: int, asked: int) -> Verdict:
    """Judge whether so few classes can explain the samples."""
    if found <= asked:
        return Verdict("class_count", "pass", f"The samples show no more than {asked} classes.")
    return Verdict(
        "class_count",
        "fail",
        f"The samples differ in more ways than mixtures of {asked} classes can: they need at "
        f"least {found}. Classes have been merged, or a class differs from sample to sample.",
        f"Set n_classes={found}, or leave out features that drift between the samples.",
    )


def irreducibility_verdict(
    posterior: xr.Dataset, kind: str, own: str, needless: BoolArray | bool = False
) -> Verdict:
    """Judge whether the ladders level off, which is all that fixes where each class ends."""
    top = posterior["impurity"].isel(rung=-1).median(("chain", "draw")).to_numpy()
    top = np.where(needless, 0, top)
    if top.max() <= 0.05:
        return Verdict("irreducibility", "pass", f"Each {kind} has {own} of its own.")
    return Verdict(
        "irreducibility",
        "fail" if top.max() > 0.2 else "note",
        f"The purest {own} found for {kind} {listing(np.flatnonzero(top > 0.05), 10)} are still "
        f"up to {top.max():.0%} mixed, so the answer leans on the prior.",
        "More data, or mixtures that differ more, would help.",
    )
