"""The verified rows against what a model predicts for them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import ndtr

from bayes_decontam._base.arrays import BoolArray, FloatArray
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.data import UNVERIFIED
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.sampling.quantities import by_chain, flat
from bayes_decontam.truth import class_conditional, logit
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.model import TruthModel

NAME = "verified_rows"
_LEVEL = 0.01
_REPLICATES = 4000
_DRAWS = 500
_BANDS = 10

UNTESTED = Verdict(
    NAME,
    "note",
    "No row is verified, so nothing tests whether label errors depend on the row.",
    "An audit plan picks rows to verify.",
)


def predictive_groups(model: TruthModel, rng: np.random.Generator) -> dict[str, xr.Dataset]:
    """observed_data, posterior_predictive and log_likelihood. A class is its position in true."""
    items, drawn = model.evidence.take(model.checked), model.drawn.coefficients
    design, each = model.terms.design(items), np.arange(len(model.checked))
    log_likelihood = np.empty((len(drawn), len(each)), np.float32)
    columns = np.empty(log_likelihood.shape, np.int16)
    for at in logit.batches(len(drawn), design.offset.size):
        chances = design.probabilities(drawn[at])
        log_likelihood[at] = np.log(chances[each, items.column(items.verified)] + 1e-37).T
        marks = rng.random((len(each), 1, chances.shape[2]), dtype=np.float32)
        columns[at] = (np.cumsum(chances, axis=1)[:, :-1] <= marks).sum(axis=1).T
    replicated = np.array([items.shortlist.pick(column, rng) for column in columns])
    dims, coords = ("verified_row",), {"verified_row": model.checked}
    chains = model.drawn.parameters.sizes["chain"]
    return {
        "observed_data": xr.Dataset({"verified": (dims, items.verified)}, coords),
        "posterior_predictive": by_chain({"verified": (dims, replicated)}, chains, coords),
        "log_likelihood": by_chain({"verified": (dims, log_likelihood)}, chains, coords),
    }


def truth_model_verdict(model: TruthModel, predictive: xr.Dataset) -> Verdict:
    """A posterior predictive check of the wrong labels, in finer bands than the model has."""
    items = model.evidence.take(model.checked)
    band = np.argsort(np.lexsort((items.rank, items.contested))) * _BANDS // len(items.given)
    subsets = {"verified rows": band >= 0}
    if not items.labels_alone:
        subsets |= {f"verified rows in tenth {n + 1} by doubt": band == n for n in range(_BANDS)}
    worst = _worst(
        subsets, items.verified != items.given, [flat(predictive["verified"]) != items.given]
    )
    message = worst.in_words("the truth model")
    if not worst.contradicts:
        return Verdict("verified_fit", "pass", message)
    return Verdict(
        "verified_fit",
        "fail",
        f"{message} The errors follow something that the model has no term for.",
        "Look at what those rows share, and pass it as by= or groups=.",
    )


def class_conditional_verdict(truth: TrueClasses) -> Verdict:
    """Compare the wrong labels found among the verified rows with those that model predicts.

    The prediction conditions on each row's scores, label and predictions, so the rows may have
    been picked by them. Rows whose label agrees with the scores are also counted apart from the
    rest, since errors that depend on the row show first there.
    """
    rows, rng = truth.data.rows, np.random.default_rng(0)
    at = np.flatnonzero(rows.verified != UNVERIFIED)
    given, ladder = rows.given[at], rows.ladder[at]
    subsets = {
        "verified rows": np.ones(len(at), dtype=bool),
        "verified rows whose label agrees with the scores": given == ladder,
        "verified rows whose label disagrees with the scores": given != ladder,
    }
    right = np.hstack(list(_chances_right(truth, at, rng))).T
    replicates = (rng.random(right.shape) >= right for _ in range(-(-_REPLICATES // len(right))))
    worst = _worst(subsets, rows.verified[at] != given, replicates)
    message = worst.in_words("class-conditional noise")
    if not worst.contradicts:
        return Verdict(NAME, "pass", message)
    return Verdict(
        NAME,
        "fail",
        f"{message} The errors depend on the row, so class-conditional intervals do not hold.",
        "Leave noise out.",
    )


def _chances_right(
    truth: TrueClasses, at: np.ndarray, rng: np.random.Generator
) -> Iterable[FloatArray]:
    """That these rows' labels are right under class-conditional noise, in batches (rows, draws)."""
    if not isinstance(truth.first, Draws):
        # With very many classes, each row moves from draw to draw as its stratum does.
        beliefs = truth.under("class-conditional").beliefs(_DRAWS // 5, rng)
        member = beliefs.strata.member[at]
        own = (beliefs.by_row()[at] / (beliefs.typical[member] + logit.TINY))[..., None]
        yield from (class_conditional.given_label(own, p[member])[:, 0] for p in beliefs.batches())
        return
    rows, draws = truth.data.rows, truth.first.thinned(_DRAWS)
    given, ladder, rung = rows.given[at], rows.ladder[at], rows.rung[at]
    fitted = truth.model().evidence.row_models if truth.noise == "hard-cases" else ()
    model = (fitted or [class_conditional.RowModel(truth.data, truth.first, truth.classifiers)])[-1]
    own = (model.unlabelled(rows, at) / model.mixture[ladder, rung])[..., None]
    for batch in logit.batches(len(draws), own.size):
        after = class_conditional.given_label(
            own * class_conditional.mixtures(draws, batch, ladder, rung),
            class_conditional.label_likelihood(draws.theta[batch], draws, given),
        )
        yield after[np.arange(len(at)), given]


class _Count(NamedTuple):
    """The wrong labels in one subset of the verified rows, and in its replicates."""

    subset: str
    rows: int
    found: int
    replicated: FloatArray
    contradicts: bool

    def in_words(self, model: str) -> str:
        lower, upper = np.quantile(self.replicated, [0.05, 0.95])
        return (
            f"Of the {self.rows:,} {self.subset}, {self.found:,} have a wrong label, where {model} "
            f"predicts {lower:,.0f} to {upper:,.0f}."
        )


def _worst(
    subsets: Mapping[str, BoolArray], wrong: BoolArray, replicates: Iterable[BoolArray]
) -> _Count:
    """The subset that contradicts the replicates, of shape (any, rows), or else the first."""
    members = np.array(list(subsets.values()), dtype=np.float32)
    expected, found = np.hstack([members @ each.T for each in replicates]), members @ wrong
    tail = np.minimum((found <= expected.T).mean(axis=0), (found >= expected.T).mean(axis=0))
    # A few draws cannot show a small tail, but their spread says whether it is one.
    normal = ndtr(-(np.abs(found - expected.mean(axis=1)) - 0.5) / (expected.std(axis=1) + 0.1))
    tail = np.maximum(tail, normal)
    contradicts = bool(2 * len(subsets) * tail.min() < _LEVEL)
    at = int(tail.argmin()) if contradicts else 0
    return _Count(
        list(subsets)[at], int(members[at].sum()), int(found[at]), expected[at], contradicts
    )
