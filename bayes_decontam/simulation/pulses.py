"""Scintillation pulses of neutrons and gamma rays, from sources that are never pure."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from types import MappingProxyType

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr

from bayes_decontam._base.arrays import BoolArray, FloatArray, Seed
from bayes_decontam._base.verdicts import InputError

MOST_PULSES = 1_000_000
SOURCES: Mapping[Hashable, float] = MappingProxyType({"gamma": 0.04, "neutron": 0.7})

# Times are in nanoseconds from the trigger, and amplitudes in photoelectrons.
_SAMPLE_EDGES = np.arange(-16.0, 241.0, 4.0)
_DECAY_TIMES = (3.2, 32.0, 270.0)
_RESPONSE_WIDTH = 2.0
_TRIGGER_JITTER = 0.8
_BASELINE_NOISE = 0.15
_GAIN_SPREAD = 0.3
_TAIL_START, _LATE_START = 20.0, 72.0


@dataclass(frozen=True, eq=False, repr=False)
class Pulses:
    """Digitised pulses, the source that each was recorded at, and the truth.

    Attributes
    ----------
    waveforms : DataFrame of shape (pulses, 64)
        Photoelectrons in each sample. The columns are nanoseconds from the trigger.
    labels : array of shape (pulses,)
        The source.
    true : array of shape (pulses,)
        The particle: "gamma" or "neutron".
    """

    waveforms: pd.DataFrame
    labels: NDArray[np.generic]
    true: NDArray[np.str_]

    @cached_property
    def shapes(self) -> pd.DataFrame:
        """The waveforms, each divided by its charge."""
        return self.waveforms.div(self.waveforms.sum(axis=1), axis=0)

    @cached_property
    def features(self) -> pd.DataFrame:
        """``log_charge``, and its ``tail_fraction`` after 20 ns and ``late_fraction`` after 72."""
        time = self.waveforms.columns.to_numpy()
        return pd.DataFrame(
            {
                "log_charge": np.log(self.waveforms.sum(axis=1)),
                "tail_fraction": self.shapes.loc[:, time > _TAIL_START].sum(axis=1),
                "late_fraction": self.shapes.loc[:, time > _LATE_START].sum(axis=1),
            }
        )

    def __repr__(self) -> str:
        return (
            f"<Pulses: {len(self.true):,} pulses, {np.mean(self.true == 'neutron'):.1%} neutrons>"
        )


def simulate_pulses(
    sources: Mapping[Hashable, float] = SOURCES,
    pulses_per_source: int = 2000,
    *,
    threshold: float = 80.0,
    random_seed: Seed = None,
) -> Pulses:
    """Simulate an organic scintillator in front of sources that give both kinds of particle.

    Light decays in three exponentials, and a neutron's recoil proton puts more of it in the slow
    two. Photon statistics blur that difference most in faint pulses. The constants are
    illustrative, not those of one detector. Each particle has one spectrum at every source, which
    makes the noise class-conditional; with real sources, check that.

    Parameters
    ----------
    sources : mapping of name to float, default {"gamma": 0.04, "neutron": 0.7}
        The neutron fraction of each source. The names become the labels.
    pulses_per_source : int, default 2000
    threshold : float, default 80
        The least light, in photoelectrons, that triggers. Lower is harder.
    random_seed : int, Generator or RandomState, optional

    Returns
    -------
    Pulses
        In random order.

    Examples
    --------
    >>> calibration = simulate_pulses(random_seed=0)
    >>> run = simulate_pulses({"run": 0.1}, 5000, random_seed=1)
    """
    _check(sources, pulses_per_source, threshold)
    rng = np.random.default_rng(random_seed)
    source = rng.permutation(np.repeat(np.arange(len(sources)), pulses_per_source))
    is_neutron = rng.random(len(source)) < np.array(list(sources.values()))[source]
    expected = _expected_light(is_neutron, threshold, rng)
    photoelectrons = rng.poisson(expected)
    spread = np.sqrt(_GAIN_SPREAD**2 * photoelectrons + _BASELINE_NOISE**2)
    time = pd.Index((_SAMPLE_EDGES[1:] + _SAMPLE_EDGES[:-1]) / 2, name="time_ns")
    return Pulses(
        pd.DataFrame(rng.normal(photoelectrons, spread), columns=time),
        np.array(list(sources))[source],
        np.where(is_neutron, "neutron", "gamma"),
    )


def _expected_light(
    is_neutron: BoolArray, threshold: float, rng: np.random.Generator
) -> FloatArray:
    """The mean number of photoelectrons in each sample, with shape (pulses, samples)."""
    light = threshold + rng.exponential(np.where(is_neutron, 200.0, 260.0))
    # A slower proton ionises more densely, which delays more of its light.
    delayed = np.where(is_neutron, 0.33 * (light / 300) ** -0.06, 0.19)
    delayed *= rng.lognormal(0, 0.05, len(light))
    shares = (1 - delayed, 0.55 * delayed, 0.45 * delayed)
    time = _SAMPLE_EDGES - rng.normal(0, _TRIGGER_JITTER, (len(light), 1))
    arrived = sum(
        share[:, None] * _arrived_by(time, decay)
        for share, decay in zip(shares, _DECAY_TIMES, strict=True)
    )
    return np.asarray(light[:, None] * np.maximum(np.diff(arrived, axis=1), 0))


def _arrived_by(time: FloatArray, decay: float) -> FloatArray:
    """The CDF of an exponential decay, blurred by the photomultiplier's Gaussian response."""
    z, ratio = time / _RESPONSE_WIDTH, _RESPONSE_WIDTH / decay
    return np.asarray(ndtr(z) - np.exp(ratio**2 / 2 - time / decay + log_ndtr(z - ratio)))


def _check(sources: Mapping[Hashable, float], pulses_per_source: int, threshold: float) -> None:
    fractions = list(sources.values()) if isinstance(sources, Mapping) else []
    if not fractions or not all(isinstance(f, Real) and 0 <= float(f) <= 1 for f in fractions):
        raise InputError(
            "sources must map each name to a neutron fraction from 0 to 1, such as "
            f"{dict(SOURCES)}, not {sources!r}."
        )
    most = MOST_PULSES // len(sources)
    if not isinstance(pulses_per_source, Integral) or not 1 <= pulses_per_source <= most:
        raise InputError(
            f"pulses_per_source must be a whole number from 1 to {most:,}, not "
            f"{pulses_per_source!r}. The limit is {MOST_PULSES:,} pulses in all."
        )
    if not 20 <= threshold <= 1e6:
        raise InputError(
            f"threshold must lie between 20 photoelectrons, below which pulses sink into the "
            f"baseline noise, and a million, not {threshold!r}."
        )
