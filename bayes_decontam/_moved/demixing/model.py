from bayes_decontam.model.demixing import flat_theta

__all__ = ["flat_theta"]
