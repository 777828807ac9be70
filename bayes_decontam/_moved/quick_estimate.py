from bayes_decontam.problems.quick_estimate import estimate_pi

__all__ = ["estimate_pi"]
