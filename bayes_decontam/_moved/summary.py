from bayes_decontam.results.summary import summarise

__all__ = ["summarise"]
