from bayes_decontam.model.priors import Prior

__all__ = ["Prior"]
