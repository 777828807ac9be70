"""The entry point: from three samples to a signal fraction."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from bayes_decontam._base.arrays import FloatArray, Seed, own_rng
from bayes_decontam._base.verdicts import warn_of_failures
from bayes_decontam.sampling.quantities import by_chain
from bayes_decontam.signal import checks
from bayes_decontam.signal.events import OFF, ON, Events, read_events
from bayes_decontam.signal.excess import bound_excess
from bayes_decontam.signal.limits import SIGMAS, Limits
from bayes_decontam.signal.ranks import Ranks, rank_events
from bayes_decontam.signal.result import SignalFraction
from bayes_decontam.signal.scoring import Scored, score_events
from bayes_decontam.signal.template_fit import fit_templates

_CHAINS, _DRAWS = 4, 1000


def signal_fraction(
    on: Any,
    off: Any,
    signal: Any = None,
    *,
    by: Any = None,
    sample_weight: Any = None,
    frequencies: Any = None,
    estimator: Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> SignalFraction:
    """Find how much of `on` is signal, given that the rest is distributed like `off`.

    Only the shapes of the samples are compared, never their sizes. Without a sample of the signal
    the data bound its fraction from below alone, since a signal may look like the background.

    Parameters
    ----------
    on : array, sparse matrix or frame of shape (events, features)
        Background, and perhaps signal.
    off : the same, with the same columns
        Background alone.
    signal : the same, optional
        Signal alone, such as a simulation. It makes the fraction identified.
    by : str or mapping, optional
        A condition that drifts between the samples, such as the run or the zenith angle. Events
        are compared only within its values, and a continuous one is cut into narrow ranges.
    sample_weight : str or mapping, optional
        Each event's weight. The scale within a sample does not matter.
    frequencies : str or mapping, optional
        How many events each row stands for, as in a histogram.

        Each of these three is the name of a column of the frames, which is then no feature, or a
        mapping such as ``{"on": values, "off": values}`` with one value a row. A sample may lack
        them, except that `by` is needed for both `on` and `off`.
    estimator : scikit-learn classifier, optional
        Replaces the default scorer. A poor one loosens the limits, but does not break them.
    random_seed : int, Generator or RandomState, optional
    progressbar : bool

    Returns
    -------
    SignalFraction

    Examples
    --------
    >>> found = signal_fraction(on, off, signal=simulated)  # doctest: +SKIP
    >>> found.significance, found.upper_limit(0.95)  # doctest: +SKIP
    """
    samples = {"on": on, "off": off} | ({} if signal is None else {"signal": signal})
    events = read_events(samples, by=by, sample_weight=sample_weight, frequencies=frequencies)
    rng = own_rng(random_seed)
    found = count_signal(events, score_events(events, estimator, rng, progressbar), rng)
    warn_of_failures(found.verdicts)
    return found


def count_signal(events: Events, scored: Scored, rng: np.random.Generator) -> SignalFraction:
    """All that follows the scoring."""
    verdicts = [checks.overlap_verdict(events), checks.telling_feature_verdict(events)]
    ranks = rank_events(events, scored)
    if ranks.signal is None:
        limits = bound_excess(ranks.on, ranks.off, ranks.score, blended=scored.blended)
    else:
        limits, p_value = fit_templates(ranks.on, ranks.off, ranks.signal)
        verdicts += [checks.separation_verdict(ranks), checks.mixture_verdict(p_value)]
    verdicts += [checks.size_verdict(ranks), *scored.findings]

    # One draw from each stretch of the distribution, in random order.
    levels = ndtri((rng.permutation(_CHAINS * _DRAWS) + 0.5) / (_CHAINS * _DRAWS))
    fraction = np.interp(levels, SIGMAS, limits.quantiles)
    lines = _lines(events, ranks, limits, float(np.median(fraction)), scored.design_effect)
    n_events = float(events.weights["on"].mass @ (ranks.rung[events.sample == ON] >= 0))
    curves = {"lower": limits.lower} | ({} if limits.upper is None else {"upper": limits.upper})
    return SignalFraction(
        _as_tree(fraction, n_events, ranks),
        tuple(verdicts),
        limits.significance,
        n_events,
        pd.DataFrame(curves, index=pd.Index(SIGMAS, name="sigma")),
        {name: events.indexes[name] for name in lines},
        lines,
    )


def _lines(
    events: Events, ranks: Ranks, limits: Limits, fraction: float, design_effect: float
) -> dict[str, pd.DataFrame]:
    """What a spectrum needs of each line. Off is reweighted to the slices of on's background."""
    background = np.maximum(
        ranks.slice_share - fraction * ranks.signal_share, 1e-3 * ranks.slice_share
    )
    by_slice = background / events.slice_shares(OFF).clip(min=1e-300)
    factors = {"on": 1.0, "off": by_slice[events.slice[events.sample == OFF]]}
    tables = {}
    for sample, (name, factor) in enumerate(factors.items()):
        rung, weights = ranks.rung[events.sample == sample], events.weights[name]
        weight = np.where(rung >= 0, weights.weight * factor, 0)
        weight /= weight @ weights.frequency
        share = weight * weights.frequency
        variance = share * weight * design_effect
        tables[name] = pd.DataFrame(
            {"share": share, "variance": variance, "contrast": limits.contrast[rung]}
        )
    return tables


def _as_tree(fraction: FloatArray, n_events: float, ranks: Ranks) -> xr.DataTree:
    posterior = by_chain({"fraction": ((), fraction), "count": ((), fraction * n_events)}, _CHAINS)
    histograms = ranks.histograms
    observed = xr.Dataset(
        {
            "share": (("sample", "rung"), [each.share for each in histograms.values()]),
            "effective_count": (("sample", "rung"), [each.counts for each in histograms.values()]),
        },
        coords={"sample": list(histograms), "rung": np.arange(len(ranks.score))},
    )
    return xr.DataTree.from_dict({"posterior": posterior, "observed_data": observed})
