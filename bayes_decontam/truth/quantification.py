"""The true class shares of new rows that have no labels."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import chdtrc

from bayes_decontam._base.arrays import FloatArray, Seed, own_rng
from bayes_decontam._base.progress import progress
from bayes_decontam._base.verdicts import InputError, Verdict
from bayes_decontam.data import Data
from bayes_decontam.inputs.containers import row_chunks
from bayes_decontam.inputs.scores import read_scores
from bayes_decontam.model.assumptions import NoiseModel
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.truth import logit
from bayes_decontam.truth.membership import Membership, checked_tree, separation_verdict

# Draws are thinned to this many probabilities in all, within the bounds on their number.
_BUDGET = 2_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 200, 2000
# The prior on the shares is worth one row, whatever the number of classes.
_PRIOR_ROWS = 1.0
_MOST_EM_STEPS = 2000


def quantify(
    data: Data,
    draws: Draws,
    *,
    noise: NoiseModel,
    scores: Any = None,
    features: Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """The posterior of the true class shares in the source of new, unlabelled rows.

    Assumes that the rows are independent and that only the shares have changed: each class looks
    as it did in the fit. The verdict ``same_classes`` checks the second.

    Parameters
    ----------
    data : Data
    draws : Draws
    noise : {"class-conditional", "hard-cases"}
    scores : array or frame of shape (new rows, classes), optional
        From the model that gave the fit's scores.
    features : array, sparse matrix or frame, optional
        In place of `scores`, if the fit was made from features and not loaded from a file.
    random_seed : int or Generator, optional
    progressbar : bool, default True

    Returns
    -------
    xarray.DataTree
        ``posterior`` holds ``prevalence[true]``. ``observed_data`` holds ``counts[ladder, rung]``
        and the naive ``prevalence``, which counts each row's likeliest label.
    """
    counts, naive = _count(data, _new_scores(data, scores, features))
    n_classes, rng = len(data.classes), own_rng(random_seed)
    draws = draws.thinned(int(np.clip(_BUDGET // data.counts.size, _FEWEST_DRAWS, _MOST_DRAWS)))
    members = Membership(data, draws, noise, rng)
    parts = []
    with progress(len(draws), "Quantifying", progressbar) as bar:
        for at in logit.batches(len(draws), len(members.sizes) * n_classes):
            profiles = _class_profiles(members, at, data.design_effect, rng)
            shares = _fit_shares(profiles, counts, rng)
            parts.append((shares, np.einsum("dct,dt->dc", profiles, shares)))
            bar.update(len(shares))
    prevalence, expected = (np.concatenate(each) for each in zip(*parts, strict=True))

    classes = data.classes.to_numpy()
    by_chain = prevalence.reshape(draws.chains, -1, n_classes)
    posterior = xr.Dataset(
        {"prevalence": (("chain", "draw", "true"), by_chain)},
        {"chain": np.arange(draws.chains), "draw": np.arange(by_chain.shape[1]), "true": classes},
    )
    observed = xr.Dataset(
        {
            "counts": (("ladder", "rung"), counts.reshape(n_classes, -1).astype(int)),
            "prevalence": ("true", naive),
        },
        {"ladder": classes, "rung": np.arange(data.cells.n_rungs), "true": classes},
    )
    verdicts = [separation_verdict(data, draws), _same_classes_verdict(counts, expected, n_classes)]
    return checked_tree({"posterior": posterior, "observed_data": observed}, noise, verdicts)


def _new_scores(data: Data, scores: Any, features: Any) -> FloatArray:
    if (scores is None) == (features is None):
        raise InputError("Pass either the new rows' scores or their features.")
    if features is not None:
        if data.scorer is None:
            raise InputError(
                "This fit has no scorer for features: it was made from scores, or loaded from a "
                "file, which does not keep the scorer. Pass scores from the model that scored "
                "the fit's rows, or fit again from features."
            )
        scores = data.scorer.score(features)
    return read_scores(scores, data.classes)


def _count(data: Data, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The rows in each cell, flattened, and the share whose likeliest label is each class."""
    counts, likeliest = np.zeros(data.counts[..., 0].size), np.zeros(len(data.classes))
    for rows in row_chunks(*scores.shape):
        calibrated = data.cells.calibrate(scores[rows])
        cell = np.ravel_multi_index(data.cells.place(calibrated), data.counts.shape[:2])
        counts += np.bincount(cell, minlength=len(counts))
        likeliest += np.bincount(calibrated.argmax(axis=1), minlength=len(likeliest))
    return counts, likeliest / len(scores)


def _class_profiles(
    members: Membership, at: slice, design_effect: float, rng: np.random.Generator
) -> FloatArray:
    """P(cell | true class), with shape (draws, cell, true), sampling error included."""
    expected = members.sizes[:, None, None] * members.probabilities(at) / design_effect
    # The floor leaves room for new rows in a cell that no row of the fit reached.
    mass = rng.gamma(members.cell_sums(expected)) + 1e-6
    return np.ascontiguousarray((mass / mass.sum(axis=0)).transpose(2, 0, 1))


def _fit_shares(profiles: FloatArray, counts: FloatArray, rng: np.random.Generator) -> FloatArray:
    """One draw of the shares for each draw of the profiles, with shape (draws, true).

    Each is the mixture's maximum likelihood under random weights on the rows and on the prior.
    The new rows do not feed back into the profiles, so a changed class cannot bend the fit.
    """
    n_draws, n_cells, n_classes = profiles.shape
    weights = rng.gamma(counts, size=(n_draws, n_cells))
    prior = rng.gamma(_PRIOR_ROWS / n_classes, size=(n_draws, n_classes))
    shares = np.full((n_draws, n_classes), 1 / n_classes)
    for _ in range(_MOST_EM_STEPS):
        fitted = (profiles @ shares[..., None])[..., 0]
        assigned = shares * ((weights / fitted)[:, None, :] @ profiles)[:, 0] + prior
        previous, shares = shares, assigned / assigned.sum(axis=1, keepdims=True)
        if np.abs(shares - previous).max() < 1e-5:
            break
    return shares


def _same_classes_verdict(counts: FloatArray, expected: FloatArray, n_classes: int) -> Verdict:
    """Whether some mixture of the fit's classes explains the new rows' cells."""
    n_rows = counts.sum()
    gaps = counts - n_rows * expected.mean(axis=0)
    variance = n_rows * expected.mean(axis=0) + n_rows**2 * expected.var(axis=0) + 1
    p_value = chdtrc(len(counts) - n_classes, (gaps**2 / variance).sum())
    misplaced = np.abs(gaps).sum() / (2 * n_rows)
    name = "same_classes"
    if p_value >= 0.001:
        return Verdict(name, "pass", "The new rows look like a mixture of the fit's classes.")
    found = f"No mixture of the fit's classes accounts for {misplaced:.0%} of the new rows"
    # With enough rows every model is rejected, so the size of the misfit decides.
    if misplaced < 0.03:
        return Verdict(name, "note", f"{found}, which is little.")
    return Verdict(
        name,
        "fail",
        f"{found}, so more than the shares has changed, and they may be far off.",
        "Check that the same model scored both sets, and look for drift or a new class.",
    )
