from bayes_decontam.cells.weak import Ladders

__all__ = ["Ladders"]
