"""Learning from the answers of many annotators."""

from bayes_decontam.problems.crowds.fit import CrowdFit, decontaminate_crowd

__all__ = ["CrowdFit", "decontaminate_crowd"]
