"""Learning from a set of candidate classes for each row."""

from bayes_decontam.problems.partial.fit import PartialFit, decontaminate_partial

__all__ = ["PartialFit", "decontaminate_partial"]
