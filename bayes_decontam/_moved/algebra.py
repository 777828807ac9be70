import sys

from bayes_decontam.estimate import algebra

sys.modules[__name__] = algebra
