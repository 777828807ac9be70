"""Sampling any PyMC model: JAX compiles its density and NUTS as one program, where it can."""
