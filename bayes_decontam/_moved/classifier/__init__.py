from bayes_decontam.problems.classifier import DecontaminatedClassifier, decontaminated_scorer

__all__ = ["DecontaminatedClassifier", "decontaminated_scorer"]
