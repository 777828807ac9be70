"""Quick sampling of any continuous PyMC model: nutpie on a density that JAX compiles once."""
