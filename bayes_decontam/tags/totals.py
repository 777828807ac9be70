"""From the posterior of the cells to that of each tag, and of whole rows."""

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.special import expit, log_expit, softmax

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam.data import UNVERIFIED
from bayes_decontam.results.fit import Fit
from bayes_decontam.sampling.quantities import DRAW_DIMS

ANSWERS = ABSENT, PRESENT = "no", "yes"
# Clayton's θ, from independent errors to rows that are all right or all wrong.
_CLUSTERING = np.geomspace(0.02, 50, 25)
# A line in the rows' log odds, with long tails, lets verified rows win where no θ fits them.
_SHIFTS, _SLOPES = np.linspace(-4, 4, 81), np.geomspace(1 / 3, 3, 7)
_LOG_PRIOR = (
    -1.5 * np.log1p((_SHIFTS[:, None, None] / 0.3) ** 2)
    - (np.log(_SLOPES[:, None]) / 0.5) ** 2 / 2
    - (np.log(_CLUSTERING) / 2.5) ** 2 / 2
)
_MOST_CELLS, _SUREST = 500_000, 1 - 1e-4


class Totals:
    """`cells` is the fit whose rows are the cells, row after row."""

    def __init__(self, cells: Fit) -> None:
        self._cells, data = cells, cells.data
        shape = -1, data.n_slices
        self._given = data.rows.given.reshape(shape)
        self._certain = (data.rows.verified != UNVERIFIED).reshape(shape)
        self._checked = (data.verified != UNVERIFIED).reshape(shape)
        self._wrong = self._checked & (data.verified.reshape(shape) != self._given)
        self._rng = np.random.default_rng([cells.sampling.seed, 5])
        # What the model expects of the verified rows' cells, in the mean over its draws.
        self._rows = np.flatnonzero(self._checked.any(axis=1))
        self._expected = np.zeros((len(self._rows), data.n_slices))
        if len(self._rows):
            model, checked = cells._truth.model(), self._checked[self._rows]
            items, drawn = model.evidence.take(self._checked.ravel()), model.drawn.coefficients
            some = drawn[:: max(len(drawn) // 100, 1)]
            chances = softmax(model.terms.design(items).logits(some), axis=1).mean(axis=2)
            self._expected[checked] = chances[np.arange(len(chances)), 1 - items.given]

    def posterior(self) -> xr.Dataset:
        """The variables that `TagFit` lists."""
        inner = self._cells._posterior.rename(slice="tag")
        labelled = xr.DataArray(self._given.mean(axis=0), dims="tag")
        prevalence = inner["prevalence_by"].sel(true=PRESENT, drop=True)
        # The wrong cells are the missed and the spurious, and the prevalence tells how they split.
        gain, wrong = prevalence - labelled, inner["noise_rate_by"]
        shares, thetas = self._wrong_rows(wrong.sizes["draw"] * wrong.sizes["chain"])
        shape = wrong.sizes["chain"], -1
        variables = {
            "wrong_rows": (DRAW_DIMS, shares.reshape(shape)),
            "clustering": (DRAW_DIMS, thetas.reshape(shape)),
            "noise_rate": self.widened(wrong.mean("tag")),
            "prevalence": prevalence,
            "missed": ((wrong + gain) / 2 / prevalence.clip(min=1e-6)).clip(0, 1),
            "spurious": ((wrong - gain) / 2 / labelled.clip(min=1e-6)).clip(0, 1),
        }
        return xr.Dataset(variables)

    def widened(self, draws: xr.DataArray) -> xr.DataArray:
        """A share over all tags, allowing that a verified row's cells are not independent."""
        surprise = self._wrong[self._rows] - self._expected
        effect = (np.sum(surprise.sum(axis=1) ** 2) + 1) / (np.sum(surprise**2) + 1)
        centre = draws.median(DRAW_DIMS)
        return ((draws - centre) * max(effect, 1) ** 0.5 + centre).clip(0, 1)

    def _wrong_rows(self, n_draws: int) -> tuple[FloatArray, FloatArray]:
        """Errors cluster in rows by Clayton's copula, which keeps each cell's own probability."""
        thetas, shifts, slopes = self._row_model(n_draws)
        beliefs = self._cells._truth.beliefs(n_draws, self._rng)
        known = (self._wrong & self._certain).any(axis=1)
        open_rows = np.flatnonzero(~known & ~self._certain.all(axis=1))
        some = self._rng.permutation(open_rows)[: _MOST_CELLS // self._given.shape[1]]
        row, tag = np.nonzero(~self._certain[some])
        first, member = beliefs.strata.first, beliefs.strata.member.reshape(self._given.shape)
        cells = np.ones(len(row)), (row, member[some[row], tag])
        summing, other = sparse.csr_array(cells, (len(some), len(first))), 1 - self._given.ravel()
        shares: list[float] = []
        for batch in beliefs.batches():
            at = slice(len(shares), len(shares) + batch.shape[2])
            theta = thetas[at]
            hazard = summing @ _hazard(batch[np.arange(len(first)), other[first]], theta)
            wrong = expit(shifts[at] + slopes[at] * _log_odds(hazard, theta))
            shares.extend(wrong.sum(axis=0) / max(len(some), 1))
        counts = known.sum() + self._rng.binomial(len(open_rows), np.resize(shares, n_draws))
        return counts / len(known), thetas

    def _row_model(self, n_draws: int) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Draws of θ and of the line's intercept and slope, from which verified rows are wrong."""
        odds = _log_odds(_hazard(self._expected[..., None], _CLUSTERING).sum(axis=1), _CLUSTERING)
        signs = np.where(self._wrong[self._rows].any(axis=1, keepdims=True), 1, -1)
        pivots = odds.sum(axis=0) / max(len(odds), 1)
        # The line turns about the verified rows' mean, so without any it cannot turn.
        slopes = _SLOPES[:, None] if len(odds) else np.ones((len(_SLOPES), 1))
        turned = pivots + slopes[..., None] * (odds - pivots)
        fit = [log_expit(signs * (turned + shift)).sum(axis=1) for shift in _SHIFTS]
        chosen = self._rng.choice(_LOG_PRIOR.size, n_draws, p=softmax(_LOG_PRIOR + fit).ravel())
        shift, slope, theta = np.unravel_index(chosen, _LOG_PRIOR.shape)
        steep = slopes[slope, 0]
        return _CLUSTERING[theta], _SHIFTS[shift] + (1 - steep) * pivots[theta], steep


def chance_of_any(p_wrong: FloatArray, theta: float) -> FloatArray:
    """That a row has a wrong tag, from the chances of its cells."""
    found = expit(_log_odds(_hazard(p_wrong, theta).sum(axis=1), theta))
    return np.maximum(found, p_wrong.max(axis=1))


def _hazard(p_wrong: FloatArray, theta: FloatArray | float) -> FloatArray:
    return np.asarray(np.expm1(-theta * np.log1p(-np.minimum(p_wrong, _SUREST, dtype=float))))


def _log_odds(hazard: FloatArray, theta: FloatArray | float) -> FloatArray:
    """That a row has a wrong tag."""
    return np.asarray(np.log(np.expm1(np.minimum(np.log1p(hazard) / theta, 30)) + 1e-12))
