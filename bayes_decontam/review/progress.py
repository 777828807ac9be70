"""Where a review stands, in words."""

import numpy as np

from bayes_decontam.review.stage import Stage
from bayes_decontam.truth.live import Check, Estimate

_NEXT = 100
_STAYS_WIDE = (
    "Suspicious rows say little about the others, so mending leaves a wide interval wide. To "
    "narrow it, switch to Measure."
)


def towards_rows(answered: int, n: int) -> str:
    """For a goal of so many rows."""
    if answered >= n:
        return f"You can stop: you have checked {answered:,} rows."
    return f"{n - answered:,} of {n:,} rows to go."


def towards_width(stage: Stage, n_new: int, width: float, reached: bool, met: bool) -> str:
    """For a goal of a width, which the live interval may have `reached` before it is `met`."""
    goal = f"{100 * width:.3g} points"
    if met:
        return f"You can stop: the interval is no wider than {goal}."
    if reached:
        return f"This may be enough. A full fit is checking that the width is {goal}."
    if stage.needed is None:
        return f"A width of {goal} is out of reach of a sample."
    rows = max(stage.needed - n_new, 1)
    return f"About {rows:,} more {'row' if rows == 1 else 'rows'} for a width of {goal}."


def of_mending(stage: Stage, rate: Estimate, new: list[Check], queue: list[int]) -> str:
    """How many errors were found, how many remain, and what the next rows would find."""
    data = stage.fit.data
    true, n_rows = data.verified.copy(), len(data.verified)
    true[[check.row for check in new]] = [check.true for check in new]
    found = int(np.sum((true >= 0) & (true != data.rows.given)))
    low, high = (max(round(end * n_rows) - found, 0) for end in (rate.lower, rate.upper))
    ahead = queue[:_NEXT]
    return (
        f"Wrong labels: {found:,} found, and {low:,} to {high:,} thought to remain. The next "
        f"{len(ahead)} rows should find about {stage.p_wrong[ahead].sum():.0f}."
    )


def cautions(stage: Stage) -> list[str]:
    """What limits the trust in the interval."""
    checks = stage.fit.check()
    wide = stage.job == "mend" or "only_suspects" in checks
    # The remedy for a lack of signal is to verify rows, which is under way.
    return [_STAYS_WIDE] * wide + [str(each) for each in checks.failed if each.name != "signal"]
