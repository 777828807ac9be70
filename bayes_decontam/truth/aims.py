"""What an audit can aim at: quantities that are sums over the rows' true classes, or nearly so."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.limits import check_matrix
from bayes_decontam._base.verdicts import InputError, listing, require_one_of
from bayes_decontam.data import Data
from bayes_decontam.inputs.labels import match_classes
from bayes_decontam.truth.evidence import Evidence
from bayes_decontam.truth.margins import margins
from bayes_decontam.truth.model import TruthModel
from bayes_decontam.truth.requirements import Requirements
from bayes_decontam.truth.standings import Standings
from bayes_decontam.truth.strata import Beliefs

type Target = Literal[
    "noise_rate", "compare", "slices", "prevalence", "precision", "recall", "best", "decision",
    "second-look", "scores",
]  # fmt: skip

SUBJECTS = {
    "noise_rate": "the noise rate",
    "compare": "the least certain difference in accuracy",
    "slices": "the least certain share of a class in a slice",
    "scores": "the least certain score of a system",
    "prevalence": "the class's true share",
    "precision": "the label's precision",
    "recall": "the label's recall",
    "best": "the lead of the likeliest best system",
    "decision": "the margin by which the requirement holds",
    "second-look": "the noise rate",
}
OF_A_CLASS = ("prevalence", "precision", "recall")
OF_SCORES = ("scores", "best", "decision")


class Aim(NamedTuple):
    """The options of `plan_audit` that say what to narrow."""

    target: Target = "noise_rate"
    true_class: Any = None
    require: str | Sequence[str] | None = None

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> "Aim":
        """From these options, which may hold others."""
        return cls(**{name: options[name] for name in cls._fields if name in options})

    def checked(self, data: Data) -> "Aim":
        """With the target that a requirement implies. Refuse what this fit cannot aim at."""
        target, true_class, require = self
        require_one_of("target", target, SUBJECTS)
        target = "decision" if require is not None and target == "noise_rate" else target
        if (require is None) == (target == "decision"):
            raise InputError('require goes with target="decision", and only with that.')
        if target not in OF_SCORES and (true_class is None) == (target in OF_A_CLASS):
            raise InputError(f"true_class goes with the targets {listing(OF_A_CLASS)}.")
        if target in OF_A_CLASS:
            classes = data.true_classes if target == "prevalence" else data.classes
            if match_classes([true_class], classes)[0] < 0:
                raise InputError(f"true_class is {true_class!r}. Name one of {listing(classes)}.")
        if target == "slices" and data.slices is None and data.systems is None:
            raise InputError('target="slices" needs slices. Fit with by=, one value for each row.')
        if target == "compare" and len(data.rows.predictions) < 2:
            raise InputError(
                'target="compare" needs two or more classifiers in the fit, and it holds '
                f'{len(data.rows.predictions)}. Fit with predictions={{"a": a, "b": b}}.'
            )
        if target not in ("noise_rate", "compare", "second-look"):
            check_matrix(len(data.true_classes), f'target="{target}"', "Plan for the noise rate.")
        # How often labels that were made from numbers are wrong is of no interest.
        target = "slices" if data.stand_in and target == "noise_rate" else target
        # Nor are the shares of such numbers, and pairs have no slices.
        numbers = data.stand_in and data.grades is not None
        if target == "slices" and (numbers or data.systems is not None):
            target = "scores"
        return Aim(target, true_class, require)

    def subject(self, data: Data) -> str:
        """What is narrowed, in words."""
        crowd = data.rows.crowd is not None and data.rows.candidates is None
        return SUBJECTS[self.target].replace("noise", "majority's noise" if crowd else "noise")

    def span(self, data: Data) -> float | None:
        """From the lowest grade to the highest, if this narrows a mean grade and not a share."""
        target, true_class, _ = self.checked(data)
        if target not in OF_SCORES or true_class is not None or data.grades is None:
            return None
        return float(np.nanmax(data.grades) - np.nanmin(data.grades))


class Quantities(NamedTuple):
    """Each is a sum over the rows of one part. The parts are the slices, or else there is one.

    Attributes
    ----------
    values : array of shape (kinds, parts, draws)
    gains : list of callables, one for each kind
        Each returns what one row adds to its part's quantity, with shape (strata, columns).
    part : array of shape (strata,)
    keys : list of arrays of shape (items,)
        What an audit should be spread over, besides the labels.
    sure : float or None
        For a requirement, the probability that settles it. Its value is its margin.
    """

    values: FloatArray
    gains: list[Callable[[], FloatArray]]
    part: IntArray
    keys: list[IntArray]
    sure: float | None = None


def quantities_of(
    aim: Aim, model: TruthModel, beliefs: Beliefs, rng: np.random.Generator
) -> Quantities:
    """In the draws of these beliefs."""
    data, items = model.data, model.evidence
    if aim.target in OF_A_CLASS:
        true_class = int(match_classes([aim.true_class], data.true_classes)[0])
        return _of_a_class(aim.target, true_class, items, beliefs, rng)
    if aim.target in ("best", "decision"):
        return _of_requirements(aim, Standings.of(data, aim.true_class), beliefs, rng)
    if aim.target == "scores":
        return _of_scores(Standings.of(data, aim.true_class), beliefs, rng)
    if aim.target == "slices":
        return _of_slices(data, beliefs, rng)
    keys = [each.predicted for each in items.classifiers] if aim.target == "compare" else []
    strata, width = beliefs.strata, beliefs.typical.shape[1]
    if data.shortlisted:
        hits = margins(data, beliefs, keys or [items.given], rng).hits.sum(axis=(2, 3)).T
    else:
        hits = np.trace(beliefs.tabulate(keys or [items.given], width, rng), axis1=2, axis2=3).T
    total, columns = (
        strata.sizes.sum(),
        [items.column(k)[strata.first] for k in keys or [items.given]],
    )

    def gain(*which: int) -> FloatArray:
        own, *rival = (np.eye(width)[columns[at]] for at in which)
        return np.asarray((own - sum(rival)) / total)

    kinds = (list(combinations(range(len(keys)), 2)) or [(0, 0)]) if keys else [(0,)]
    values = np.array([hits[own] - hits[rival].sum(axis=0) for own, *rival in kinds]) / total
    return Quantities(values[:, None], [partial(gain, *k) for k in kinds], 0 * strata.first, keys)


def _of_a_class(
    target: Target, true_class: int, items: Evidence, beliefs: Beliefs, rng: np.random.Generator
) -> Quantities:
    strata, named = beliefs.strata, (items.given == true_class).astype(np.intp)
    missed, hits = beliefs.tabulate([named], 2, rng)[:, 0, :, true_class].T
    named, true = named[strata.first], hits + missed + 1e-12
    if target == "prevalence":
        share, weight = true / strata.sizes.sum(), np.full(len(named), 1 / strata.sizes.sum())
    elif target == "precision":
        share, weight = hits / (strata.sizes @ named), named / (strata.sizes @ named)
    else:
        share, weight = hits / true, (named - np.median(hits / true)) / np.median(true)
    gain = np.outer(weight, np.eye(beliefs.typical.shape[1])[true_class])
    return Quantities(share[None, None], [lambda: gain], 0 * named, [])


def _of_scores(standings: Standings, beliefs: Beliefs, rng: np.random.Generator) -> Quantities:
    first, keys = beliefs.strata.first, [side for side, _ in standings.sides]
    gains: list[Callable[[], FloatArray]]
    gains = [partial(standings.gains, own, first) for own in np.eye(len(standings.systems))]
    return Quantities(standings.drawn(beliefs, rng).T[:, None], gains, 0 * first, keys)


def _of_slices(data: Data, beliefs: Beliefs, rng: np.random.Generator) -> Quantities:
    strata, n_true = beliefs.strata, beliefs.typical.shape[1]
    slices = 0 * data.rows.given if data.rows.slice is None else data.rows.slice
    part = slices[strata.first]
    sizes = np.bincount(part, strata.sizes, data.n_slices) + 1e-12
    shares = beliefs.tabulate([slices], data.n_slices, rng)[:, 0].T / sizes[:, None]
    gains: list[Callable[[], FloatArray]]
    gains = [partial(np.outer, 1 / sizes[part], own) for own in np.eye(n_true)]
    return Quantities(shares, gains, part, [slices])


def _of_requirements(
    aim: Aim, standings: Standings, beliefs: Beliefs, rng: np.random.Generator
) -> Quantities:
    scores, first = standings.drawn(beliefs, rng), beliefs.strata.first
    asked = (
        Requirements.best(scores)
        if aim.require is None
        else Requirements.read(aim.require, standings.systems)
    )
    standings.check(asked)
    gain = standings.gains(asked.in_doubt(scores), first)
    margin, keys = asked.margins(scores).min(axis=1), [side for side, _ in standings.sides]
    return Quantities(margin[None, None], [lambda: gain], 0 * first, keys, asked.sure)
