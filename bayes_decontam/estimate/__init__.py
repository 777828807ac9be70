"""The consistent κ̂, and all else that is read off counts or draws in NumPy."""
