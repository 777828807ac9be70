from bayes_decontam.problems.demixing.model import flat_theta

__all__ = ["flat_theta"]
