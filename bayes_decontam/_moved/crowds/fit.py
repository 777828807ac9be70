from bayes_decontam.problems.crowds import CrowdFit, decontaminate_crowd

__all__ = ["CrowdFit", "decontaminate_crowd"]
