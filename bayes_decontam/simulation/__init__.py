"""Data with a known truth, for examples and tests."""

from bayes_decontam.simulation.classes import plant_flips, simulate
from bayes_decontam.simulation.pulses import simulate_pulses

__all__ = ["plant_flips", "simulate", "simulate_pulses"]
