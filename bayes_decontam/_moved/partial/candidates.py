from bayes_decontam.problems.partial.candidates import read_candidates

__all__ = ["read_candidates"]
