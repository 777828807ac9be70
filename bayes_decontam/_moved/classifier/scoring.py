from bayes_decontam.problems.classifier import decontaminated_scorer

__all__ = ["decontaminated_scorer"]
