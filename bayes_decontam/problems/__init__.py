"""The entry points: one for each question that the package answers."""
