from bayes_decontam.problems.crowds.model import annotator_noise

__all__ = ["annotator_noise"]
