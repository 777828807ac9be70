"""Whole processes for the speed benchmark to time. Each reads labels and scores from a file."""
