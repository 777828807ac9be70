from bayes_decontam.problems.demixing.pooling import pool

__all__ = ["pool"]
