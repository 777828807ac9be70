"""How much of one sample other samples can explain, estimated with no sampling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray, Seed
from bayes_decontam._base.verdicts import Checks, InputError, Verdict, warn_of_failures
from bayes_decontam.cells.ladders import count_cells, whole_rows
from bayes_decontam.data.preparation import prepare
from bayes_decontam.estimate.kappa import decompose

# The nested sets grow by a fixed factor from a fixed number of rows, so that with more rows they
# reach ever further into the purest region.
SMALLEST_SET = 25
SET_GROWTH = 1.3


@dataclass(frozen=True, eq=False, repr=False)
class KappaEstimate:
    """The result of `estimate_kappa`.

    Attributes
    ----------
    kappa : float
        The largest share of the sample that the components explain.
    nu : array of shape (components,)
        Each component's part of it.
    upper : float
        An upper confidence bound on that share.
    confidence : float
        The level of the bound.
    """

    kappa: float
    nu: FloatArray
    upper: float
    confidence: float
    verdicts: tuple[Verdict, ...]

    def check(self) -> Checks:
        """What was noticed about the input, by name. ``.ok`` is true if no check failed."""
        return Checks(self.verdicts)

    def __repr__(self) -> str:
        weights = ", ".join(f"{weight:.3f}" for weight in self.nu)
        estimate = (
            f"kappa = {self.kappa:.3f}, at most {self.upper:.3f} with "
            f"{100 * self.confidence:g}% confidence; nu = [{weights}]"
        )
        return "\n".join([estimate, *map(str, self.check().failed)])


def estimate_kappa(
    sample: Any,
    components: Sequence[Any],
    *,
    estimator: Any = None,
    confidence: float = 0.95,
    sample_weight: Sequence[Any] | None = None,
    frequencies: Sequence[Any] | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> KappaEstimate:
    """Estimate the largest κ = Σν for which F = (1 − κ) G + Σ ν_j H_j, for some distribution G.

    This is the maximum mixture proportion of Blanchard and Scott (2014). It equals the share of
    the sample that really came from the components if each has a region to itself, where G has
    no mass. Otherwise it overstates that share, and `upper` bounds both.

    Parameters
    ----------
    sample : array, sparse matrix or DataFrame of shape (rows, features)
        Rows from F.
    components : list of the same
        Rows from each H_j.
    estimator : scikit-learn classifier, optional
        Is cross-fitted to tell the samples apart; by default, the package's own scorer. A poor
        one biases the estimate upwards, but does not break the bound.
    confidence : float
        The level of the upper bound.
    sample_weight, frequencies : list, optional
        An array or None for `sample`, and then for each component. See `decontaminate`.
    random_seed : int, Generator or RandomState, optional
    progressbar : bool

    Returns
    -------
    KappaEstimate

    Examples
    --------
    >>> estimate_kappa(unlabelled, [positives]).kappa  # doctest: +SKIP
    """
    if not isinstance(components, list | tuple) or len(components) == 0:
        raise InputError(
            "`components` must be a list with the rows of each component, such as [X_1] or "
            "[X_1, X_2]."
        )
    if not 0 < confidence < 1:
        raise InputError(f"`confidence` must lie between 0 and 1, such as 0.95, not {confidence}.")
    samples = {"sample": sample} | {f"components[{j}]": rows for j, rows in enumerate(components)}
    data = prepare(
        samples,
        classes=list(samples),
        estimator=estimator,
        sample_weight=_by_name("sample_weight", sample_weight, samples),
        frequencies=_by_name("frequencies", frequencies, samples),
        random_seed=random_seed,
        progressbar=progressbar,
    )
    rows = data.rows
    counts = _nested_counts(rows.scores / data.cells.label_share, rows.given, rows.sizes)
    _, nu, upper = decompose(replace(data, counts=counts).independent_counts, confidence=confidence)
    # Samples that are alike, or wholly apart, are answers here rather than faults.
    verdicts = tuple(each for each in data.findings if each.name in ("leakage", "class_sizes"))
    warn_of_failures(verdicts)
    kappa = min(nu[0].sum(), upper[0])
    return KappaEstimate(float(kappa), nu[0, 1:], float(upper[0]), confidence, verdicts)


def _by_name(what: str, values: Any, samples: dict[str, Any]) -> dict[str, Any] | None:
    if values is None:
        return None
    if isinstance(values, Mapping) or len(values) != len(samples):
        raise InputError(
            f"{what} must be a list of {len(samples)}: the values for the sample, and then for "
            "each component, with None where there are none."
        )
    return {name: each for name, each in zip(samples, values, strict=True) if each is not None}


def _nested_counts(ratios: FloatArray, given: IntArray, sizes: FloatArray) -> IntArray:
    """Counts by (ladder, rung, sample), with every row on the ladder of one of the components."""
    n_rows, n_samples = sizes.sum(dtype=float), ratios.shape[1]
    n_cuts = max(0, int(np.log(n_rows / SMALLEST_SET) / np.log(SET_GROWTH)))
    set_sizes = (SMALLEST_SET * SET_GROWTH ** np.arange(n_cuts)[::-1]).astype(int)
    ladder = 1 + ratios[:, 1:].argmax(axis=1)
    rung = np.empty(len(given), np.intp)
    for component in np.unique(ladder):
        here = np.flatnonzero(ladder == component)
        height = -np.delete(ratios[here], component, axis=1).sum(axis=1) / ratios[here, component]
        order = np.argsort(-height)
        last = np.searchsorted(np.cumsum(sizes[here][order], dtype=float), set_sizes)
        cuts = height[order].take(last, mode="clip")
        rung[here] = np.searchsorted(cuts, height, side="right")
    return whole_rows(count_cells(ladder, rung, given, (n_samples, n_cuts + 1, n_samples), sizes))
