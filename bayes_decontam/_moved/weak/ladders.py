from bayes_decontam.problems.weak.ladders import Ladders

__all__ = ["Ladders"]
