"""How several checkers err, written once for NumPy and for PyMC.

A row may mislead all the checkers alike, and each may then slip on its own. Slips show as
disagreement. Shared errors cannot show, so their prior follows the slips: a task on which people
often disagree also fools them together more often, mostly as it fooled the labeller.
"""

from typing import Any, NamedTuple

from bayes_decontam.model.coefficients import Math

SHARED_NORMALS = 3
"""The standard normals before each checker's own."""

# In log odds: a typical checker slips on 6% of rows, and on 1.7% to 19% nine times in ten.
_TYPICAL, _BETWEEN_TASKS, _BETWEEN_CHECKERS = -2.75, 0.8, 0.7
# The mean and deviation of the shared errors' log odds, counted from the slips'.
_MISSED, _IMAGINED = (0.5, 1.3), (-2.0, 0.9)


class Errors(NamedTuple):
    """Chances, with the draws on the last axis.

    Attributes
    ----------
    slip : array of shape (checkers, draws)
    missed, imagined : arrays of shape (draws,)
        That all take a wrong label to be right where nothing casts doubt on it, which is under a
        half, and that all take a right one to be wrong.
    """

    slip: Any
    missed: Any
    imagined: Any

    def missed_at(self, doubt: Any) -> Any:
        """The same chance for a label that is wrong with the probability `doubt`.

        It scales the odds of finding an error alike on all rows. A fixed share would cap what can
        be found, and a kind of row that is often wrong would pass for one that always is.
        """
        return self.missed * (1 - doubt) / (1 - self.missed * doubt)

    def misled(self, noise_rate: Any) -> Any:
        """The share of rows that mislead all the checkers, were all labels as doubtful."""
        return noise_rate * self.missed_at(noise_rate) + (1 - noise_rate) * self.imagined

    def accuracy(self, noise_rate: Any, n_classes: int) -> Any:
        """The share of all rows on which each checker would name the true class."""
        misled = self.misled(noise_rate)
        return (1 - misled) * (1 - self.slip) + misled * self.slip / (n_classes - 1)


def errors_of(normal: Any, math: Math) -> Errors:
    """From standard normals of shape (`SHARED_NORMALS` + checkers, draws)."""

    def chance(log_odds: Any) -> Any:
        return 1 / (1 + math.exp(-log_odds))

    typical = _TYPICAL + _BETWEEN_TASKS * normal[0]
    return Errors(
        # Under a half, or checkers who always agree could as well be always wrong.
        chance(typical + math.log(2.0) + _BETWEEN_CHECKERS * normal[SHARED_NORMALS:]) / 2,
        chance(typical + _MISSED[0] + _MISSED[1] * normal[1]) / 2,
        chance(typical + _IMAGINED[0] + _IMAGINED[1] * normal[2]),
    )


def answer_likelihood(errors: Errors, said: Any, is_label: Any, before: Any, math: Math) -> Any:
    """P(a row's answers | its true class), with shape (rows, classes, draws).

    `said`, of shape (rows, classes, checkers), is 1 for each answer. `before` is P(true class)
    without them, in the shape of the result.
    """
    is_label = is_label[..., None]
    is_other = 1 - is_label
    n_others = is_other.sum(axis=1, keepdims=True)
    n_misses = said.sum(axis=1, keepdims=True) - said
    logs = said @ math.log(1 - errors.slip) + n_misses @ math.log(errors.slip)
    if_seen = math.exp(logs - n_misses.sum(axis=2, keepdims=True) * math.log(n_others))
    as_label = (if_seen * is_label).sum(axis=1, keepdims=True)
    as_other = (if_seen * is_other).sum(axis=1, keepdims=True) / n_others
    doubt = (before * is_other).sum(axis=1, keepdims=True)
    misled = is_label * errors.imagined + is_other * errors.missed_at(doubt)
    return (1 - misled) * if_seen + misled * (is_label * as_other + is_other * as_label)
