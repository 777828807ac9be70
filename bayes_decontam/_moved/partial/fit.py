from bayes_decontam.problems.partial import PartialFit, decontaminate_partial

__all__ = ["PartialFit", "decontaminate_partial"]
