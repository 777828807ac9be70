import sys

from bayes_decontam.problems.demixing import simplex

sys.modules[__name__] = simplex
