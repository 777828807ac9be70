from bayes_decontam.results.fit import Fit, load

__all__ = ["Fit", "load"]
