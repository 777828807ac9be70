"""Errors, verdicts, limits, atomic writes and array types."""
