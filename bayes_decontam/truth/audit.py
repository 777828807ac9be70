"""Which rows to verify, and how far that will narrow the answer."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayes_decontam._base.arrays import FloatArray, IntArray, Seed, own_rng
from bayes_decontam._base.verdicts import (
    InputError,
    Verdict,
    warn_of_failures,
)
from bayes_decontam.data import Data
from bayes_decontam.data.sample import check_audit_size
from bayes_decontam.data.verified import refuse_several_rows
from bayes_decontam.model.checkers import SHARED_NORMALS, answer_likelihood, errors_of
from bayes_decontam.model.coefficients import NUMPY
from bayes_decontam.truth.aims import Aim, Target
from bayes_decontam.truth.classes import TrueClasses
from bayes_decontam.truth.forecast import Planner
from bayes_decontam.truth.requirements import SURE, answer_of

type Status = Literal["planned", "met", "out-of-reach"]

FORECAST_SIZES = 20
USUAL_SIZE = 200
# Past this share of the rows that could be checked, an audit is a relabelling.
LARGEST_SHARE = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class AuditPlan:
    """Rows to verify. Widths are those of 90% intervals under the truth model.

    Attributes
    ----------
    rows : pandas.Index
        The rows, named as `verified` takes them, in random order.
    given : pandas.Index
        Their given labels.
    target : str
    status : {"planned", "met", "out-of-reach"}
        A target that is met has no rows. One out of reach has all the rows that bear on it.
    current_width, expected_width : float
        The width now, and its forecast once the rows are verified.
    forecast : pandas.DataFrame
        ``expected_width`` against the number of rows ``n``. The width depends on how many labels
        prove wrong, and lies between ``lower`` and ``upper`` four times in five.
    message : str
        The plan in words.
    """

    rows: pd.Index
    given: pd.Index
    target: Target
    status: Status
    current_width: float
    expected_width: float
    forecast: pd.DataFrame
    message: str

    def sheet(self, *, blind: bool = True) -> pd.DataFrame:
        """A table to fill in and pass as `verified`, with the columns ``row`` and a blank ``true``.

        A label that is shown sways the checker, so only ``blind=False`` adds it, as ``given``.
        """
        sheet = pd.DataFrame({"row": self.rows.to_flat_index(), "given": self.given, "true": None})
        return sheet.drop(columns="given") if blind else sheet

    def __repr__(self) -> str:
        return self.message


def _check_request(data: Data, n: int | None, width: float | None, target: Target) -> None:
    refuse_several_rows(data, slice(None))
    to_settle = target in ("best", "decision") and n is None
    if (n is None) == (width is None) and not to_settle:
        raise InputError("Pass either n, the number of rows to verify, or a target width.")
    if n is not None and (isinstance(n, bool) or not isinstance(n, Integral) or n < 1):
        raise InputError(
            f"n must be a whole number of rows, at least 1, not {n!r}. For a target width, "
            "pass width=."
        )
    if width is not None and not (isinstance(width, Real) and width > 0):
        raise InputError(f"width must be a share above 0, such as 0.05, not {width!r}.")
    if target == "second-look" and (n is None or not data.n_verified):
        raise InputError(
            'target="second-look" needs verified rows, and n: how many to check again.'
        )


def _second_looks(
    truth: TrueClasses, n: int, checker: str | None, width: float, rng: np.random.Generator
) -> AuditPlan:
    """The verified rows whose class is most in doubt, once checkers are allowed to err."""
    data, model = truth.data, truth.model()
    at = model.checked if checker is None else model.checked[~data.seen_by(checker)[model.checked]]
    items = model.evidence.take(at)
    design = model.terms.design(items)
    chances = design.probabilities(model.typical)
    if items.checkers is None:
        said = np.eye(chances.shape[1])[items.column(items.verified), :, None]
        usual = errors_of(np.zeros((SHARED_NORMALS + 1, 1)), NUMPY)
        chances = chances * answer_likelihood(usual, said, design.is_label, chances, NUMPY)
    doubt = 1 - (chances.max(axis=1) / chances.sum(axis=1))[:, 0]
    top = np.lexsort([rng.random(len(at)), -doubt * items.sizes])[:n]
    picked = rng.permutation(at[top])
    message = (
        f"These {len(top):,} verified rows are the most in doubt: about {doubt[top].sum():.0f} of "
        f"them are expected to be wrong, and {doubt.sum():.0f} of all {len(at):,}."
    )
    forecast = pd.DataFrame({"n": [0], "expected_width": width, "lower": width, "upper": width})
    names, given = data.rows.index.labelled_names[picked], data.labels_at(picked)
    status: Status = "planned" if len(top) else "met"
    return AuditPlan(names, given, "second-look", status, width, width, forecast, message)


def _systematic_sample(
    chance: FloatArray, order: IntArray, n: int, rng: np.random.Generator
) -> IntArray:
    """Pick `n` rows with these chances, evenly along `order`."""
    order = order[chance[order] > 0]
    reached = np.cumsum(chance[order])
    marks = (rng.uniform(0.001, 0.999) + np.arange(n)) * reached[-1] / n
    return np.asarray(order[np.searchsorted(reached, marks)])


def plan_audit(
    truth: TrueClasses,
    n: int | None = None,
    *,
    width: float | None = None,
    aim: Aim,
    checker: str | None = None,
    rate_width: float | None = None,
    random_seed: Seed = None,
) -> AuditPlan:
    """See `Fit.plan_audit`. `rate_width` is that of the posterior's interval on the noise rate."""
    data, rng = truth.data, own_rng(random_seed)
    aim = aim.checked(data)
    _check_request(data, n, width, target := aim.target)
    rows, model = data.rows, truth.model()
    if target == "second-look" and n is not None:
        width = rate_width or Planner(model, Aim(), rng).current_width
        return _second_looks(truth, n, checker, width, rng)
    known = rate_width if target == "noise_rate" else None
    planner = Planner(model, aim, rng, known, checker)
    most, current = planner.n_candidates, planner.current_width

    sizes, widths = np.array([0]), np.full((3, 1), current)
    if most:
        grid = [*np.geomspace(min(5, most), most, FORECAST_SIZES), LARGEST_SHARE * most, n or most]
        audit_sizes = np.unique(np.clip(np.round(grid), 1, most).astype(int))
        sizes, widths = np.append(0, audit_sizes), np.hstack([widths, planner.widths(audit_sizes)])
    # Between the sizes of the grid, the square of the width is close to linear.
    curves = np.sqrt([np.interp(np.arange(most + 1), sizes, each**2) for each in widths])
    if (sure := planner.quantities.sure) is not None and n is None and width is None:
        width = _settling_width(planner.quantities.values.ravel(), sure, current)
    status, size, message = _decide(curves[0], n, width, aim.subject(data))
    check_audit_size(rows, size)
    if status == "planned" and curves[2, size] > 1.3 * curves[1, size]:
        message += (
            f" That is {curves[1, size]:.3f} if few labels prove wrong, and "
            f"{curves[2, size]:.3f} if many do."
        )

    picked = np.array([], dtype=np.intp)
    if size:
        items = model.evidence
        chance = planner.inclusion(size)
        keys = [rng.random(len(chance)), items.rank, rows.given, *planner.quantities.keys]
        if target == "noise_rate" and items.slice is not None:
            keys.insert(1, items.slice)
        order = np.lexsort([*keys, rows.given != items.top])
        picked = rng.permutation(_systematic_sample(chance, order, size, rng))
    names = rows.index.labelled_names[picked]
    rows.index.locate(names)  # refuses names that could not be read back
    if status == "out-of-reach":
        warn_of_failures([Verdict("audit", "fail", message)])
    forecast = pd.DataFrame(widths.T, columns=["expected_width", "lower", "upper"])
    forecast.insert(0, "n", sizes)
    given, expected = data.labels_at(picked), float(curves[0, size])
    return AuditPlan(names, given, target, status, current, expected, forecast, message)


def _settling_width(margin: FloatArray, sure: float, current: float) -> float:
    """The width at which a margin of the likeliest size would be told from zero."""
    if answer_of(float(np.mean(margin >= 0)), sure) != "cannot tell":
        return current
    # The margin will itself move, so one that is now near zero need not stay there.
    size = np.median(np.abs(margin))
    return float(f"{min(2 * size * ndtri(SURE) / ndtri(sure), 0.85 * current):.2g}")


def usual_audit(truth: TrueClasses) -> tuple[int, float]:
    """A usual number of rows to verify next, and the width that the noise rate should then have."""
    planner = Planner(truth.totals, Aim(), np.random.default_rng(0))
    size = min(USUAL_SIZE, planner.n_open_rows)
    return size, float(planner.widths(np.array([size]))[0, 0]) if size else planner.current_width


def _decide(
    curve: FloatArray, n: int | None, width: float | None, subject: str
) -> tuple[Status, int, str]:
    """Settle the size of the audit, from the forecast width for every size."""
    most = len(curve) - 1
    now = f"The 90% interval on {subject} is {curve[0]:.3f} wide."
    if most == 0:
        return "met", 0, f"{now} The target is already met: no unverified row bears on it."
    if width is None:
        size = min(n or most, most)
        only = f" Only {most:,} unverified rows bear on it." if size != n else ""
    elif curve[0] <= width:
        return "met", 0, f"{now} The target of {width:g} is already met."
    else:
        size, only = int(np.argmax(curve <= max(width, curve[-1]))), ""
        if size > LARGEST_SHARE * most:
            return (
                "out-of-reach",
                most,
                f"{now} A width of {width:g} is out of reach of a sample: it takes nearly all "
                f"{most:,} unverified rows that bear on it. Half of them would give about "
                f"{curve[most // 2]:.3f}.",
            )
    plan = f"Verifying these {size:,} rows should bring it to about {curve[size]:.3f}."
    return "planned", size, f"{now}{only} {plan}"
