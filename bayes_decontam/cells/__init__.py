"""Scores become ladders, and rows become counts by cell."""

from bayes_decontam.cells.ladders import rung_edges

__all__ = ["rung_edges"]
