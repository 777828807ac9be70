from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax
from truths import QUICK

import bayes_decontam as bd


@pytest.fixture(scope="session")
def human():
    """A labeller who sees the features through noise, and so errs on the hard rows."""
    rng = np.random.default_rng(0)
    true = rng.integers(3, size=3000)
    features = 2.5 * np.eye(3)[true] + rng.standard_normal((3000, 3))
    given = (features + rng.normal(0, 0.8, features.shape)).argmax(axis=1)
    scores = softmax(2 * features, axis=1)
    fit = bd.decontaminate(given, scores=scores, **QUICK)
    rate = np.mean(given != true)
    return SimpleNamespace(
        fit=fit, true=true, given=given, features=features, scores=scores, rate=rate
    )


@pytest.fixture(scope="session")
def stated(fit):
    """The same draws, with class-conditional noise as the whole answer."""
    return bd.from_idata(fit.idata, fit.data, noise="class-conditional", random_seed=0)
