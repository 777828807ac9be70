from bayes_decontam.problems.demixing.samples import Demixing, demix

__all__ = ["Demixing", "demix"]
