"""Quick sampling of any continuous PyMC model: JAX compiles its density and NUTS as one program."""
