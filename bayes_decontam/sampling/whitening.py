"""The linear map under which a posterior is nearest to a standard normal: NUTS's mass matrix.

It minimises the Fisher divergence, from draws and their gradients, as nutpie does. For a normal
posterior the gradients make that nearly exact once there are more draws than parameters.
"""

from typing import Self

import numpy as np

from bayes_decontam._base.arrays import FloatArray

# Fewer draws than this say too little about correlations.
_LEAST_DRAWS_TO_COUPLE = 60


class Whitening:
    """Takes a whitened offset to a change in position.

    The first parameters are coupled, as ``offset @ matrix``. The rest are multiplied by `scale`.
    """

    def __init__(self, matrix: FloatArray, scale: FloatArray) -> None:
        self.matrix, self.scale = matrix, scale

    @classmethod
    def first_guess(cls, gradients: FloatArray, n_coupled: int) -> Self:
        """Before there are draws, a steep parameter is taken to be a narrow one."""
        scale = np.maximum(np.abs(gradients).mean(axis=0), 1) ** -0.5
        return cls(np.diag(scale[:n_coupled]), scale[n_coupled:])

    @classmethod
    def fit(cls, offsets: FloatArray, gradients: FloatArray, n_coupled: int) -> Self:
        """The whitening of draws and their gradients, each of shape (draws, parameters)."""
        # The floor leaves a parameter that never moved as it was.
        floor = 1e-3 / len(offsets)
        scale = ((offsets.var(axis=0) + floor) / (gradients.var(axis=0) + floor)) ** 0.25
        first = scale[:n_coupled]
        matrix = np.diag(first)
        if n_coupled and len(offsets) >= _LEAST_DRAWS_TO_COUPLE:
            matrix = (
                _shape(offsets[:, :n_coupled] / first, gradients[:, :n_coupled] * first) * first
            )
        return cls(matrix, scale[n_coupled:])

    def refined(self, correction: "Whitening") -> "Whitening":
        """This whitening after a `correction` that was fitted to its offsets."""
        return Whitening(correction.matrix @ self.matrix, correction.scale * self.scale)

    def slope(self, gradient: FloatArray) -> FloatArray:
        """A gradient in the position, as one in the offset."""
        first, rest = np.split(gradient, [len(self.matrix)])
        return np.concatenate([self.matrix @ first, self.scale * rest])


def _shape(offsets: FloatArray, gradients: FloatArray) -> FloatArray:
    """The root of the geometric mean of the offsets' covariance and the gradients' inverse one."""
    values, vectors = np.linalg.eigh(_scatter(gradients))
    root, inverse_root = (vectors * values**power @ vectors.T for power in (0.5, -0.5))
    return _root(inverse_root @ _root(root @ _scatter(offsets) @ root) @ inverse_root)


def _scatter(values: FloatArray) -> FloatArray:
    centred = values - values.mean(axis=0)
    # One more draw in each direction leaves those that the draws missed as they were.
    return centred.T @ centred + np.eye(values.shape[1])


def _root(symmetric: FloatArray) -> FloatArray:
    values, vectors = np.linalg.eigh(symmetric)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 1e-14 * values[-1])) @ vectors.T)
