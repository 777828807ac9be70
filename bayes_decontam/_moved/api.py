from bayes_decontam.problems.label_noise import decontaminate
from bayes_decontam.problems.own_models import sample

__all__ = ["decontaminate", "sample"]
