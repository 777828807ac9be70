from bayes_decontam.model.blocks.weak import RULED_OUT, class_given_cell, sum_out_classes

__all__ = ["RULED_OUT", "class_given_cell", "sum_out_classes"]
