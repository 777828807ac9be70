"""Out-of-fold probabilities of the given labels, from features."""

from bayes_decontam.inputs.columns import column_roles
from bayes_decontam.scorer.cross_fitting import cross_fit
from bayes_decontam.scorer.fitted import Scorer
from bayes_decontam.scorer.folds import fold_numbers

__all__ = ["Scorer", "column_roles", "cross_fit", "fold_numbers"]
