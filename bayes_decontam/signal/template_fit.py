"""With a sample of the signal: on as a mixture of two histograms that are both uncertain.

The likelihood of the fraction is profiled over the true shares of background and signal in each
rung, as Barlow and Beeston do, on a grid. The prior is flat from 0 to 1.
"""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.special import chdtrc, kl_div, ndtr

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam.signal.limits import SIGMAS, Limits
from bayes_decontam.signal.ranks import Histogram

_GRID_POINTS = 41
# Nine standard errors from the best fit, where the grid may end.
_NEGLIGIBLE_DEVIANCE = 81


def fit_templates(on: Histogram, off: Histogram, signal: Histogram) -> tuple[Limits, float]:
    """Return the limits, and the chance of a worse fit if on is such a mixture."""
    # On the scale of arcsin √f, the likelihood is about as wide near 0 as anywhere else.
    angles = np.linspace(0, np.pi / 2, _GRID_POINTS)
    deviance = _deviance(np.sin(angles) ** 2, on, off, signal)
    without_signal = deviance[0]
    while True:
        near = np.flatnonzero(deviance < deviance.min() + _NEGLIGIBLE_DEVIANCE)
        if len(near) > _GRID_POINTS // 2:
            break
        ends = angles[[max(near[0] - 1, 0), min(near[-1] + 1, _GRID_POINTS - 1)]]
        angles = np.linspace(ends[0], ends[1], _GRID_POINTS)
        deviance = _deviance(np.sin(angles) ** 2, on, off, signal)
    fine = np.linspace(angles[0], angles[-1], 4001)
    fractions, curve = np.sin(fine) ** 2, CubicSpline(angles, deviance)(fine)
    best = int(curve.argmin())
    rise = curve - curve[best]
    mass = cumulative_trapezoid(np.exp(-rise / 2), fractions, initial=0)
    quantiles = np.interp(ndtr(SIGMAS), mass / mass[-1], fractions)

    significance = float(np.sqrt(max(without_signal - curve[best], 0)))
    # The lower limit inverts the likelihood ratio, since a quantile could never be 0.
    root = np.maximum.accumulate(np.sign(np.arange(len(fine)) - best) * np.sqrt(rise))
    lower = np.interp(-SIGMAS, root, fractions)
    contrast = (signal.share - off.share) / (on.share + off.share)
    limits = Limits(significance, quantiles, lower, quantiles, contrast)
    return limits, float(chdtrc(max(len(on.share) - 2, 1), max(curve[best], 0)))


def _deviance(
    fractions: FloatArray, on: Histogram, off: Histogram, signal: Histogram
) -> FloatArray:
    """Twice the log likelihood lost to a perfect fit, for each fraction.

    The problem is convex in the two rows of shares, and Newton's steps keep each one's sum at 1.
    """
    n_rungs = len(on.share)
    mix = np.column_stack([1 - fractions, fractions])[:, :, None]
    units = np.array([off.unit, signal.unit])
    # A trace of an event in each rung keeps the best shares off zero.
    counts = np.array([off.counts, signal.counts + 0.1 / n_rungs])
    start = counts * units + 0.1 * off.share
    shares = np.tile(start / start.sum(axis=1, keepdims=True), (len(fractions), 1, 1))
    for _ in range(200):
        expected = (mix * shares).sum(axis=1, keepdims=True)
        slope = mix * (1 / on.unit - on.counts / expected) + 1 / units - counts / shares
        # Each rung's Hessian is diagonal but for one outer product, and is inverted as such.
        spread = shares**2 / counts
        pull = spread * mix
        stiffness = on.counts / (expected**2 + on.counts * (pull * mix).sum(axis=1, keepdims=True))
        inverse = np.einsum("ij,fir->fijr", np.eye(2), spread)
        inverse -= np.einsum("fir,fjr->fijr", pull * stiffness, pull)
        free = np.einsum("fijr,fjr->fi", inverse, slope)
        slope -= np.linalg.solve(inverse.sum(axis=-1), free[..., None])
        step = -np.einsum("fijr,fjr->fir", inverse, slope)
        if -(step * slope).sum(axis=(1, 2)).min() < 1e-6:
            break
        overshoot = (-step / shares).max(axis=(1, 2), keepdims=True)
        shares += step / np.maximum(overshoot / 0.8, 1)
    lost = kl_div(on.counts, (mix * shares).sum(axis=1) / on.unit).sum(axis=1)
    return np.asarray(2 * (lost + kl_div(counts, shares / units).sum(axis=(1, 2))))
