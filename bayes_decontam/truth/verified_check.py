"""Whether the verified rows contradict class-conditional noise."""

from collections.abc import Iterable

import numpy as np

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.data import UNVERIFIED, Data, Rows
from bayes_decontam.sampling.draws import Draws
from bayes_decontam.truth import class_conditional, logit
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.classifiers import classifiers_of

NAME = "verified_rows"
LEVEL = 0.01
REPLICATES = 4000
_DRAWS = 500

UNTESTED = Verdict(
    NAME,
    "note",
    "No row is verified, so nothing tests whether label errors depend on the row.",
    "An audit plan picks rows to verify.",
)


def verified_verdict(data: Data, draws: Draws) -> Verdict:
    """Compare the wrong labels found among the verified rows with those the model predicts.

    The prediction conditions on each row's scores, label and predictions, so the rows may have
    been picked by them. Rows whose label agrees with the scores are also counted apart from the
    rest, since hard cases show first among them.
    """
    rows = data.require_rows("Checking verified rows")
    at = np.flatnonzero(rows.verified != UNVERIFIED)
    given, ladder, rung = rows.given[at], rows.ladder[at], rows.rung[at]
    model = class_conditional.RowModel(data, draws, list(classifiers_of(rows).values()))
    own_evidence = (model.unlabelled(rows, at) / model.mixture[ladder, rung])[..., None]
    draws = draws.thinned(_DRAWS)

    def right(batch: slice) -> FloatArray:
        after = class_conditional.given_label(
            own_evidence * class_conditional.mixtures(draws, batch, ladder, rung),
            class_conditional.label_likelihood(draws.theta[batch], draws, given),
        )
        return np.asarray(after[np.arange(len(at)), given])

    return _verdict(rows, map(right, logit.batches(len(draws), own_evidence.size)), len(draws))


def listed_verified_verdict(truth: TrueClasses) -> Verdict:
    """The same for very many classes. Each row moves from draw to draw as its stratum does."""
    rows = truth.data.require_rows("Checking verified rows")
    at = np.flatnonzero(rows.verified != UNVERIFIED)
    beliefs = truth.beliefs("class-conditional", _DRAWS // 5, np.random.default_rng(0))
    member = beliefs.strata.member[at]
    own = (beliefs.by_row()[at] / (beliefs.typical[member] + 1e-30))[..., None]
    right = (class_conditional.given_label(own, p[member])[:, 0] for p in beliefs.batches())
    return _verdict(rows, right, beliefs.n_draws)


def _verdict(rows: Rows, chances_right: Iterable[FloatArray], n_draws: int) -> Verdict:
    """From the chance that each verified row's label is right, in batches (rows, draws)."""
    at = np.flatnonzero(rows.verified != UNVERIFIED)
    given, ladder = rows.given[at], rows.ladder[at]
    subsets = {
        "verified rows": np.ones(len(at), dtype=bool),
        "verified rows whose label agrees with the scores": given == ladder,
        "verified rows whose label disagrees with the scores": given != ladder,
    }
    members = np.array(list(subsets.values()), dtype=float)

    rng = np.random.default_rng(0)
    predicted = []
    for batch in chances_right:
        right = np.repeat(batch, -(-REPLICATES // n_draws), axis=1)
        predicted.append(members @ (rng.random(right.shape) >= right))
    expected = np.hstack(predicted)
    found = (members @ (rows.verified[at] != given))[:, None]

    tail = np.minimum((expected >= found).mean(axis=1), (expected <= found).mean(axis=1))
    contradicted = 2 * len(subsets) * tail.min() < LEVEL
    shown = int(tail.argmin()) if contradicted else 0
    lower, upper = np.quantile(expected[shown], [0.05, 0.95])
    message = (
        f"Of the {members[shown].sum():,.0f} {list(subsets)[shown]}, {found[shown, 0]:,.0f} have a "
        f"wrong label, where class-conditional noise predicts {lower:,.0f} to {upper:,.0f}."
    )
    if not contradicted:
        return Verdict(NAME, "pass", message)
    return Verdict(
        NAME,
        "fail",
        f"{message} The errors depend on the row, so class-conditional intervals do not hold.",
        'Use noise="hard-cases".',
    )
