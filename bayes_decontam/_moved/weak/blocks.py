from bayes_decontam.problems.weak.blocks import RULED_OUT, class_given_cell, sum_out_classes

__all__ = ["RULED_OUT", "class_given_cell", "sum_out_classes"]
