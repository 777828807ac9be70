from bayes_decontam.problems.mixture_proportion import KappaEstimate, estimate_kappa

__all__ = ["KappaEstimate", "estimate_kappa"]
