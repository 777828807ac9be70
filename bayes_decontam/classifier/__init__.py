"""Classifiers of the true classes, learnt from contaminated labels."""

from bayes_decontam.classifier.estimator import DecontaminatedClassifier
from bayes_decontam.classifier.scoring import decontaminated_scorer

__all__ = ["DecontaminatedClassifier", "decontaminated_scorer"]
