from bayes_decontam.simulation.pulses import Pulses, simulate_pulses

__all__ = ["Pulses", "simulate_pulses"]
