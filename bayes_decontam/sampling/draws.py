"""Posterior draws of the class-conditional model as plain arrays."""

from dataclasses import dataclass

import numpy as np

from bayes_decontam._base.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False, repr=False)
class Draws:
    """Draws with the chains laid end to end along the first axis.

    Attributes
    ----------
    pi : array of shape (draws, given, true)
    theta : array of shape (draws, true, given)
    impurity : array of shape (draws, ladder, rung)
        The share of a cell's rows that are not of its ladder's class.
    spill : array of shape (draws, ladder, true)
        Which classes those rows belong to; zero on the diagonal.
    pure : array of shape (given,)
        The labels known to hold no contamination.
    chains : int
    imputed : bool
        Whether the entries off the diagonals were imputed, as for many classes, and not sampled.
    """

    pi: FloatArray
    theta: FloatArray
    impurity: FloatArray
    spill: FloatArray
    pure: BoolArray
    chains: int
    imputed: bool = False

    def __len__(self) -> int:
        return len(self.pi)

    @property
    def contamination(self) -> FloatArray:
        """With shape (draws, given)."""
        return np.asarray(1 - np.diagonal(self.pi, axis1=1, axis2=2))

    def thinned(self, most: int) -> "Draws":
        """Keep at most about `most` evenly spaced draws, as many from each chain."""
        at = thinning(len(self), self.chains, most)
        drawn = self.pi[at], self.theta[at], self.impurity[at], self.spill[at]
        return Draws(*drawn, self.pure, self.chains, self.imputed)


@dataclass(frozen=True, eq=False, repr=False)
class Diagonals:
    """The part of the draws that grows only in step with the classes.

    Attributes
    ----------
    contamination : array of shape (draws, given)
    agreement : array of shape (draws, true)
        The diagonal of θ.
    impurity : array of shape (draws, ladder, rung)
    chains : int
    """

    contamination: FloatArray
    agreement: FloatArray
    impurity: FloatArray
    chains: int

    def __len__(self) -> int:
        return len(self.contamination)

    def thinned(self, most: int) -> "Diagonals":
        """As `Draws.thinned`."""
        at = thinning(len(self), self.chains, most)
        return Diagonals(self.contamination[at], self.agreement[at], self.impurity[at], self.chains)


type FirstStage = Draws | Diagonals


def thinning(n_draws: int, chains: int, most: int) -> IntArray:
    """The positions of at most about `most` evenly spaced draws, as many from each chain."""
    per_chain = n_draws // chains
    kept = np.linspace(0, per_chain - 1, min(per_chain, max(most // chains, 1)))
    return np.asarray(per_chain * np.arange(chains)[:, None] + kept.astype(int)).ravel()
