import sys

from bayes_decontam.model import blocks

sys.modules[__name__] = blocks
