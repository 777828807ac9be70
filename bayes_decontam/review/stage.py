"""One full fit of a review, with the rows that it would have checked next."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.results.fit import Fit
from bayes_decontam.truth.aims import Aim
from bayes_decontam.truth.audit import AuditPlan
from bayes_decontam.truth.live import LiveInterval, quantity_of

type Job = Literal["measure", "mend", "second-look"]

_PLANNED_ROWS, _SUSPECTS = 75, 200


@dataclass(frozen=True, eq=False)
class Stage:
    """All that takes time to compute, so that an answer need not wait for any of it.

    Attributes
    ----------
    queue : list of int
        The positions of the next rows. A plan's are in random order, so any prefix is fair.
    needed : int or None
        The further rows that the goal's width should take, if any sample can reach it.
    p_wrong : array of shape (rows,)
        Only when mending.
    sure : float or None
        The probability that settles the goal, if that is a requirement or the best system.
    share : bool
        Whether the quantity is a share, and not a mean grade.
    leader : str or None
        The likeliest best system, if the goal is to find that.
    """

    fit: AboutRows
    job: Job
    subject: str
    live: LiveInterval
    queue: list[int]
    needed: int | None = None
    p_wrong: FloatArray = field(default_factory=lambda: np.zeros(0))
    sure: float | None = None
    share: bool = True
    leader: str | None = None


def stage_of(
    fit: AboutRows, job: Job, checker: str, width: float | None, aim: dict[str, Any]
) -> Stage:
    """`aim` holds the options of `plan_audit` that say what to narrow."""
    data, truth = fit.data, fit._truth.showing_progress(False)
    if job != "measure":
        aim = {"target": "second-look" if job == "second-look" else "noise_rate"}
    asked = Aim.among(aim).checked(data)
    needed, p_wrong = None, np.zeros(0)
    if job == "mend" and data.stand_in:
        raise InputError("Scores and ratings have no wrong labels to mend. Measure instead.")
    if job == "mend":
        p_wrong = fit.label_issues()["p_wrong"].to_numpy()
        order = np.argsort(-p_wrong, kind="stable")
        queue = order[((data.verified < 0) & ~data.seen_by(checker))[order]][:_SUSPECTS].tolist()
    else:
        # With one seed for all rounds, each would sample the same places along the evidence.
        aim = {"random_seed": fit.sampling.seed + len(data.answers), "progressbar": False} | aim
        plan = fit.plan_audit(_PLANNED_ROWS, checker=checker, **aim)
        queue, needed = data.rows.index.locate(plan.rows).tolist(), _rows_needed(plan, width)
    rate = fit._posterior[fit._rate_name].to_numpy()
    quantity = quantity_of(truth, rate, asked)
    subject = asked.subject(data) + ("" if asked.true_class is None else f" ({asked.true_class})")
    live, share = LiveInterval(truth, quantity), asked.span(data) is None
    leader = None
    if asked.target == "best" and isinstance(fit, Fit):
        leader = str(fit.compare_slices(asked.true_class)["p_best"].idxmax())
    return Stage(fit, job, subject, live, queue, needed, p_wrong, quantity.sure, share, leader)


def _rows_needed(plan: AuditPlan, width: float | None) -> int | None:
    sizes, widths = plan.forecast[["n", "expected_width"]].to_numpy().T
    if width is None or widths[-1] > width:
        return None
    # Precision grows about in step with the rows.
    return int(np.ceil(np.interp(width**-2, np.maximum(widths, 1e-9) ** -2, sizes)))
