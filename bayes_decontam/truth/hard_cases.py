"""How the given labels and the true classes go together when errors depend on the row."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from bayes_decontam._base.arrays import FloatArray, Seed
from bayes_decontam.data import Data
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.truth.guesses import row_guesses
from bayes_decontam.truth.second_layer import SecondLayer

# A hundredth of a row follows the first layer, so that a label with no rows still has a mixture.
PSEUDO_ROWS = 0.01


def joint_draws(
    data: Data,
    draws: Draws,
    *,
    beliefs: Mapping[int, tuple[float, float]] | None = None,
    random_seed: Seed = None,
) -> FloatArray:
    """Draw the number of these rows with each given label and true class, under hard cases.

    With nothing verified the draws span the range that the data allow, and need only the counts.

    Parameters
    ----------
    data : Data
    draws : Draws
        The class-conditional posterior, fitted without the verified rows.
    beliefs : mapping of label position to (low, high), optional
        The user's 90% intervals on the contamination of labels.
    random_seed : int or Generator, optional

    Returns
    -------
    array of shape (draws, given, true)
        Verified rows are counted as known.
    """
    rng = np.random.default_rng(random_seed)
    if data.n_verified:
        predictions = list(data.require_rows("Verifying rows").predictions.values())
        guesses = row_guesses(data, draws, predictions)
        layer = SecondLayer.from_rows(data, draws, predictions, guesses)
    else:
        layer = SecondLayer.from_counts(data, draws)
    coefficients, _ = layer.sample(len(draws), rng)
    joint = layer.beliefs(coefficients).tabulate([layer.strata.given], data.design_effect, rng)[
        :, 0
    ]
    joint += PSEUDO_ROWS * draws.pi
    for label, interval in (beliefs or {}).items():
        if not draws.pure[label]:
            known = layer.strata.known[layer.strata.given == label].sum(axis=0)
            joint[:, label] = _believe(joint[:, label], known, label, interval, rng)
    return joint


def _believe(
    counts: FloatArray,
    known: FloatArray,
    label: int,
    interval: tuple[float, float],
    rng: np.random.Generator,
) -> FloatArray:
    """Update one label's counts, of shape (draws, true), by a belief about its contamination.

    This is a normal update of the log odds, applied draw by draw. It leaves verified rows alone.
    """
    is_wrong = np.arange(len(known)) != label
    total, unknown = counts.sum(axis=1), counts - known
    log_odds = special.logit((counts[:, is_wrong].sum(axis=1) + 0.5) / (total + 1))
    low, high = special.logit(np.clip(interval, 1e-4, 1 - 1e-4))
    belief_sd = (high - low) / (2 * special.ndtri(0.95))
    stated = rng.normal((low + high) / 2, belief_sd, len(counts))
    log_odds += (stated - log_odds) * log_odds.var() / (log_odds.var() + belief_sd**2 + 1e-12)

    wrong = np.clip(special.expit(log_odds) * total - known[is_wrong].sum(), 0, unknown.sum(axis=1))
    spread = np.maximum(unknown, 1e-12) * is_wrong
    updated = wrong[:, None] * spread / spread.sum(axis=1, keepdims=True)
    updated[:, label] = unknown.sum(axis=1) - wrong
    return np.asarray(known + updated)
