from bayes_decontam.model.crowds import annotator_noise

__all__ = ["annotator_noise"]
