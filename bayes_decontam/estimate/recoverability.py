"""Do the data reject that Π is recoverable?

The answer picks the prior, so it may use neither κ̂ nor its bound, which presume a yes.
"""

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray, normalise

_REPLICATES = 60
# In standard deviations of the statistic under the null. Its tail is heavier than the normal's.
_THRESHOLD = 4.0
# For small problems, whose null lies inside the set and so barely varies.
_LEAST_SPREAD = 2.0


def rejects_recoverability(counts: IntArray) -> bool:
    """Test the labels in the purer half of each ladder, which estimate θ.

    θ's inverse has the signs of Π's. The statistic is the deviance from the θ that results from
    zeroing the inverse's wrong signs, and a parametric bootstrap from that θ calibrates it.
    """
    running = counts.sum(axis=2).cumsum(axis=1)
    top = (counts * (running > running[:, -1:] / 2)[..., None]).sum(axis=1)
    statistic, null_theta = _deviance(top)
    if statistic <= _THRESHOLD * _LEAST_SPREAD:
        return False
    rng = np.random.default_rng(0)
    replicates = rng.multinomial(top.sum(axis=1), null_theta, (_REPLICATES, len(top)))
    null = _deviance(replicates)[0]
    threshold = null.mean() + _THRESHOLD * max(float(null.std()), _LEAST_SPREAD)
    # Near a singular θ the bootstrap goes wild. A true deviance stays near one per free entry.
    return bool(statistic > min(float(threshold), 20 + 3 * top.size))


def _deviance(top: IntArray) -> tuple[FloatArray, FloatArray]:
    identity = np.eye(top.shape[-1])
    # One agreeing row more keeps an empty ladder's θ invertible.
    smoothed = top + identity + 0.1 / len(identity)
    theta = normalise(smoothed)
    # A pseudo-inverse, as ladders may have the very same labels; pinv's takes five times as long.
    inverse = np.linalg.solve(theta.mT @ theta + 1e-10 * identity, theta.mT)
    flows = np.maximum(-inverse, 0) * (1 - identity)
    solved = np.linalg.inv(identity * (1 + flows.sum(axis=-1, keepdims=True)) - flows)
    nearest = normalise(np.maximum(solved, 1e-9))
    return 2 * (smoothed * np.log(theta / nearest)).sum(axis=(-2, -1)), nearest
