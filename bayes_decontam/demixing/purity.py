"""Samples that are known to hold one class each.

Such a sample defines its class, so each draw is rewritten in terms of it. The model itself is not
told, and so can show where the samples contradict the claim.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.types import is_list_like

from bayes_decontam._base.arrays import BoolArray, FloatArray, normalise
from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.demixing.posterior import composition
from bayes_decontam.inputs.labels import match_classes

# A share must surely be further than this from a possible one to contradict `pure`.
_SLACK = 0.02


def read_pure(pure: Any, samples: pd.Index) -> BoolArray:
    """Mark the samples that the user named."""
    names = [] if pure is None else list(pure) if is_list_like(pure) else [pure]
    positions = match_classes(names, samples)
    if unknown := [name for name, at in zip(names, positions, strict=True) if at < 0]:
        raise InputError(
            f"{listing(unknown)} in pure is not a sample. Use one of {listing(samples, 20)}."
        )
    return np.isin(np.arange(len(samples)), positions)


def define_by_pure(posterior: xr.Dataset, is_pure: BoolArray) -> tuple[xr.Dataset, Verdict]:
    """Put each pure sample in the place of its commonest class, and judge whether that can be."""
    pi, theta, prevalence = (posterior[name].to_numpy() for name in ("pi", "theta", "prevalence"))
    sample_share = np.einsum("cdt,cdtm->cdm", prevalence, theta)
    identity = np.eye(pi.shape[-1])
    wanted = identity[pi.mean(axis=(0, 1))[is_pure].argmax(axis=1)]
    # Each new class as a mixture of the old ones. Pure samples of one class are pooled.
    pooled = (wanted.T * sample_share[..., None, is_pure]) @ pi[..., is_pure, :]
    classes = normalise(np.where(wanted.any(axis=0)[:, None], pooled, identity))
    solved = pi @ np.linalg.pinv(classes)
    shares = normalise(np.maximum(solved, 1e-12))
    shares[..., is_pure, :] = wanted

    joint = (shares * sample_share[..., None]).swapaxes(-1, -2) + 1e-300
    # A cell's share of a new class is the same mixture of its shares of the old ones.
    by_cell = np.einsum(
        "cdlrt,cdnt,cdn->cdlrn",
        composition(posterior),
        classes / prevalence[..., None, :],
        joint.sum(axis=-1),
        optimize=True,
    )
    defined = posterior.assign(
        pi=posterior["pi"].copy(data=shares),
        theta=posterior["theta"].copy(data=normalise(joint)),
        prevalence=posterior["prevalence"].copy(data=joint.sum(axis=-1)),
        composition=(("chain", "draw", "ladder", "rung", "true"), normalise(by_cell)),
    )
    impurity = 1 - (pi[..., is_pure, :] * wanted).sum(axis=-1)
    return defined, _verdict(posterior.get_index("mixture")[is_pure], solved - shares, impurity)


def needless_ladders(posterior: xr.Dataset, is_pure: BoolArray) -> BoolArray:
    """A ladder serves to clear the other classes of its own, which is done if all are sampled."""
    sampled = posterior["pi"].to_numpy()[0, 0, is_pure].any(axis=0)
    return np.asarray(sampled.sum() - sampled == len(sampled) - 1)


def _verdict(names: pd.Index, mended: FloatArray, impurity: FloatArray) -> Verdict:
    if np.quantile(np.abs(mended), 0.005, axis=(0, 1)).max() > _SLACK:
        return Verdict(
            "pure",
            "fail",
            f"No mixtures in which {listing(names)} hold one class each fit the samples.",
            "Leave a sample out of pure unless it is known to hold a single class.",
        )
    if (least := np.quantile(impurity, 0.05, axis=(0, 1)).max()) > 0.05:
        return Verdict(
            "pure",
            "note",
            f"At least {least:.0%} of a sample in pure ({listing(names)}) looks like other "
            "classes. Either the classes overlap throughout, or a blend passes for a class.",
        )
    return Verdict("pure", "pass", f"The samples agree that {listing(names)} hold one class each.")
