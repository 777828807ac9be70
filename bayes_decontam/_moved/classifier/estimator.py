from bayes_decontam.problems.classifier import DecontaminatedClassifier

__all__ = ["DecontaminatedClassifier"]
