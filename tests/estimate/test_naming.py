"""A tie between two namings of the true classes."""

import numpy as np
import pandas as pd
import pytest

import bayes_decontam as bd
from bayes_decontam.estimate.naming import naming_verdicts

CLASSES = pd.Index(list("abcd"))


def cyclic(own):
    """Three labels that hold much of the next class, and a clean one."""
    pi = np.eye(4)
    pi[:3, :3] = own * np.eye(3) + (1 - own) * np.roll(np.eye(3), 1, axis=1)
    return pi


def draws_about(pi):
    rng = np.random.default_rng(0)
    drawn = np.stack([rng.dirichlet(500 * row + 0.5, 200) for row in pi], axis=1)
    return np.array([each[:, bd.algebra.max_trace_order(each)] for each in drawn])


def test_a_tie_fails_and_names_only_its_labels():
    (verdict,) = naming_verdicts(draws_about(cyclic(0.5)), CLASSES)
    assert verdict.status == "fail"
    assert "behind 'a', 'b', 'c' could" in verdict.message
    assert not naming_verdicts(cyclic(0.5)[None], CLASSES)[0].ok


def test_a_clear_lead_passes_and_a_recoverable_pi_needs_no_check():
    assert naming_verdicts(draws_about(cyclic(0.65)), CLASSES)[0].status == "pass"
    assert naming_verdicts(0.2 * np.eye(4)[None] + 0.2, CLASSES) == []


def test_the_order_of_the_columns_does_not_matter():
    assert naming_verdicts(cyclic(0.7)[None, :, ::-1], CLASSES)[0].status == "pass"


@pytest.mark.filterwarnings("ignore:predictive_fit")
def test_a_fit_of_tied_labels_warns():
    sim = bd.simulate(pi=cyclic(0.5)[:3, :3], random_seed=0)
    with pytest.warns(bd.DecontaminationWarning, match="could trade names"):
        fit = bd.decontaminate(sim.labels, scores=sim.scores, support="invertible", random_seed=0)
    assert fit.check()["singularity"].ok
