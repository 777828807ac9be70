"""The algebra of Π and the consistent κ̂, in NumPy."""
