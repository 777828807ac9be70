"""Where a review stands, in words."""

import numpy as np

from bayes_decontam._base.verdicts import chance, count
from bayes_decontam.review.stage import Stage
from bayes_decontam.truth.live import Check, Estimate
from bayes_decontam.truth.requirements import FEWEST_VERIFIED, answer_of

_NEXT = 100
_STAYS_WIDE = (
    "Suspicious rows say little about the others, so mending leaves a wide interval wide. To "
    "narrow it, switch to Measure."
)


def towards_rows(answered: int, n: int) -> str:
    """For a goal of so many rows."""
    if answered >= n:
        return f"You can stop: you have checked {count(answered, 'row')}."
    return f"{n - answered:,} of {count(n, 'row')} to go."


def towards_width(stage: Stage, n_new: int, width: float, reached: bool, met: bool) -> str:
    """For a goal of a width, which the live interval may have `reached` before it is `met`."""
    goal = f"{100 * width:.3g} points" if stage.share else f"{width:.3g}"
    if met:
        return f"You can stop: the interval on {stage.subject} is no wider than {goal}."
    if reached:
        return f"This may be enough. A full fit is checking that the width is {goal}."
    if stage.needed is None:
        return f"A width of {goal} is out of reach of a sample."
    return f"About {count(max(stage.needed - n_new, 1), 'more row')} for a width of {goal}."


def towards_decision(stage: Stage, live: Estimate, complete: bool) -> tuple[bool, bool, str]:
    """Whether the live interval settles the goal, whether a full fit agrees, and that in words."""
    assert stage.sure is not None
    now, fitted = (answer_of(each.holds, stage.sure) for each in (live, stage.live.given([])))
    best = stage.leader is not None
    claim = f"{stage.leader} is the best" if best else "the requirement holds"
    found = f"The probability that {claim} is {chance(live.holds)}."
    if now == "cannot tell" or (best and now == "no"):
        return False, False, f"{found} That does not settle it yet."
    if stage.fit.data.n_verified < FEWEST_VERIFIED:
        return False, False, f"{found} That counts from {FEWEST_VERIFIED} verified rows on."
    if complete and now == fitted:
        return True, True, f"You can stop: the answer is {now}. {found}"
    return True, False, f"{found} A full fit is checking that."


def of_mending(stage: Stage, rate: Estimate, new: list[Check], queue: list[int]) -> str:
    """How many errors were found, how many remain, and what the next rows would find."""
    data = stage.fit.data
    true, n_rows = data.verified.copy(), len(data.verified)
    true[[check.row for check in new]] = [check.true for check in new]
    found = int(np.sum((true >= 0) & (true != data.rows.given) & ~data.placeholders))
    low, high = (max(round(end * n_rows) - found, 0) for end in (rate.lower, rate.upper))
    ahead = queue[:_NEXT]
    by_row = np.where(true < 0, stage.p_wrong, 0).reshape(-1, data.n_slices if data.tagged else 1)
    return (
        f"Wrong {'tags' if data.tagged else 'labels'}: {found:,} found, and {low:,} to {high:,} "
        f"thought to remain. The next {count(len(ahead), 'row')} should find about "
        f"{by_row[ahead].sum():.0f}."
    )


def cautions(stage: Stage) -> list[str]:
    """What limits the trust in the interval."""
    checks = stage.fit.check()
    wide = stage.job == "mend" or "only_suspects" in checks
    # The remedy for a lack of signal is to verify rows, which is under way.
    return [_STAYS_WIDE] * wide + [str(each) for each in checks.failed if each.name != "signal"]
