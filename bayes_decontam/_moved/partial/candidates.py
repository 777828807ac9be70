from bayes_decontam.inputs.candidates import read_candidates

__all__ = ["read_candidates"]
