"""How much of a sample is a signal that a second sample lacks."""

from bayes_decontam.signal.fit import signal_fraction

__all__ = ["signal_fraction"]
