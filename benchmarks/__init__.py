"""The benchmarks behind every figure in the manual."""
