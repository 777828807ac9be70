"""Whether the answers can identify the noise, and whether they behave as the model assumes."""

from math import comb
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.stats import norm

from bayes_decontam._base.verdicts import Verdict, listing
from bayes_decontam.cells.weak import Ladders
from bayes_decontam.inputs.answers import Crowd
from bayes_decontam.problems.crowds.rules import fired_together
from bayes_decontam.problems.weak.first_stage import class_probabilities
from bayes_decontam.sampling.quantities import flat

_LEAST_OVERLAPPING_ROWS = 30
_CLEAR = 3.5
# The least gap that matters, in a share near a half.
_LEAST_GAP = 0.02
_MOST_RULES = 200
# With more rows than this, pairs of rules would fail on gaps too small to matter.
_MOST_TELLING_ROWS = 10_000


class Misfit(NamedTuple):
    """A gap between the answers and the model, in units of the most that passes, and in words."""

    size: float
    found: str


def identification_verdict(crowd: Crowd, ladders: Ladders | None) -> Verdict:
    """Without scores, it takes three answers on a row to say which annotator errs."""
    if ladders is not None:
        return Verdict("identification", "pass", "The scores help to identify the noise.")
    is_overlapping = crowd.people.row_counts + crowd.is_rule.sum() >= 3
    overlap = int(crowd.weights.frequency @ is_overlapping)
    if overlap >= _LEAST_OVERLAPPING_ROWS:
        return Verdict("identification", "pass", f"{overlap:,} rows have three answers or more.")
    return Verdict(
        "identification",
        "fail",
        f"There are no usable scores, and only {overlap} rows have three answers or more. The "
        "data do not identify each annotator's noise, so the answer leans on the prior.",
        "Pass features that tell the classes apart, or have more rows answered three times.",
    )


def people_misfit(
    posterior: xr.Dataset, crowd: Crowd, ladders: Ladders | None, design_effect: float = 1.0
) -> Misfit | None:
    """Compare the share of unanimous rows with the posterior's prediction, if rows overlap.

    When some rows are hard for everyone, errors bunch there and more of the others are unanimous.
    """
    crowd = crowd.people
    shared = np.flatnonzero(crowd.row_counts >= 2)
    sizes = crowd.weights.mass[shared]
    if sizes.sum() < _LEAST_OVERLAPPING_ROWS:
        return None
    observed = np.average(crowd.support[shared].max(axis=1) == 1, weights=sizes)
    n_classes = len(crowd.classes)
    by_annotator = crowd.votes.table[shared].sign()
    predicted = []
    for theta, prior in zip(
        flat(posterior["theta"].sel(annotator=crowd.annotators)),
        class_probabilities(posterior, ladders, by_row=False),
        strict=True,
    ):
        all_give = np.exp(by_annotator @ np.log(theta).reshape(len(theta), -1))
        unanimous = all_give.reshape(-1, n_classes, n_classes).sum(axis=2)
        chance = np.sum(unanimous * (prior if ladders is None else prior[ladders.cell[shared]]), 1)
        predicted.append(np.average([chance, chance * (1 - chance)], axis=1, weights=sizes))
    expected, by_row = np.mean(predicted, axis=0)
    deviation = np.sqrt(np.var(predicted, axis=0)[0] + by_row * design_effect / sizes.sum())
    passing = max(_CLEAR * deviation, 2 * _LEAST_GAP * np.sqrt(expected * (1 - expected)), 1e-9)
    return Misfit(
        abs(observed - expected) / passing,
        f"{observed:.1%} of the rows with several answers are unanimous, and the model expects "
        f"{expected:.1%}.",
    )


def rules_misfit(posterior: xr.Dataset, crowd: Crowd, design_effect: float = 1.0) -> Misfit | None:
    """Find the two rules that fire together furthest from as often as the posterior predicts."""
    rules = np.flatnonzero(crowd.is_rule)
    if len(rules) < 2:
        return None
    busiest, observed = fired_together(crowd, _MOST_RULES)
    firing, shares = flat(posterior["firing"]), flat(posterior["prevalence"])
    if crowd.lacks_silent_rows:
        shares = shares / (1 - np.prod(1 - firing, axis=1))
    firing, n_rows = firing[:, busiest], crowd.weights.mass.sum()
    expected = np.einsum("dat,dbt->ab", firing * shares[:, None], firing, optimize=True)
    expected *= n_rows / len(firing)
    # The root of a count has a deviation of a half at most, however rare the pair.
    worth = min(1 / design_effect, _MOST_TELLING_ROWS / float(n_rows))
    gaps = 2 * np.abs(np.sqrt(worth * observed + 3 / 8) - np.sqrt(worth * expected + 3 / 8))
    pair = np.unravel_index(np.triu(gaps, k=1).argmax(), gaps.shape)
    passing = norm.isf(norm.sf(_CLEAR) / comb(len(busiest), 2))
    return Misfit(
        np.triu(gaps, k=1).max() / passing,
        f"The rules {listing(crowd.annotators[rules[busiest[list(pair)]]])} fire together on "
        f"{observed[pair]:,.0f} rows, and the model expects {expected[pair]:,.0f}.",
    )


def independence_verdict(people: Misfit | None, rules: Misfit | None) -> Verdict:
    """Whether answers are independent given the class."""
    remedy = "Leave noise out, and verify a sample."
    if rules and rules.size > 1:
        found = (
            f"{rules.found} Rules that copy or exclude each other mislead the crowd model, so a "
            "weighted vote takes its place for single rows."
        )
        return Verdict("independence", "fail", found, remedy)
    if people and people.size > 1:
        found = (
            f"{people.found} Annotators do not err independently, as when some rows are hard for "
            "all of them, so the crowd model is too confident."
        )
        return Verdict("independence", "fail", found, remedy)
    if people or rules:
        return Verdict("independence", "pass", " ".join(x.found for x in (people, rules) if x))
    return Verdict(
        "independence",
        "note",
        "Too few rows have answers from several people to check that errors are independent. "
        "Errors on rows that the scorer finds hard too are booked as overlap of the classes.",
    )
