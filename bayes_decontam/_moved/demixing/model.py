from bayes_decontam.model.blocks import flat_theta

__all__ = ["flat_theta"]
