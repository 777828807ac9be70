"""Models that users write or change, and draws from their own samplers."""

import numpy as np
import pymc as pm
import pytest
from scipy.stats import norm

import bayes_decontam as bd
from bayes_decontam import blocks
from bayes_decontam.model.assumptions import RECORD, Assumptions
from bayes_decontam.sampling.nuts import sample_model


def test_assumptions_survive_every_copy_of_the_model(fit):
    prior = bd.Prior(contamination={1: (0.1, 0.2)})
    options = {"support": "invertible", "noise": "hard-cases", "pure": 0, "prior": prior}
    model = bd.build_model(fit.data, **options)
    changed = pm.observe(
        pm.do(model.copy(), {"contamination_spread": 0.2}), {"spill_unevenness": 1.4}
    )
    found = Assumptions.from_record(changed[RECORD].get_value())
    np.testing.assert_equal(vars(found), vars(Assumptions.resolve(fit.data, **options)))
    assert Assumptions.from_record([1.0, 2.0]) is None


def written_with_potentials():
    """The prior is Normal(1, 1/2), and the posterior Normal(2, 1/4), in variances."""
    with pm.Model() as model:
        mean = pm.Normal("mean", initval=0.5)
        pm.Potential("belief", -0.5 * (mean - 2) ** 2)
        pm.Potential("likelihood", -((mean - 3) ** 2))
    return model


def test_log_prior_holds_no_likelihood():
    idata = sample_model(written_with_potentials(), random_seed=0, prior_draws=1000)
    mean = idata["posterior"]["mean"]
    expected = norm.logpdf(mean) - 0.5 * (mean - 2) ** 2
    np.testing.assert_allclose(idata["log_prior"]["parameters"], expected)
    assert float(mean.mean()) == pytest.approx(2, abs=0.08)
    assert float(idata["prior"]["mean"].mean()) == pytest.approx(1, abs=0.12)


def test_observe_noisy_is_the_joint_probability_of_labels_and_verified_classes():
    p, theta = np.array([0.9, 0.2, 0.5]), np.array([[0.7, 0.3], [0.1, 0.9]])
    with pm.Model() as model:
        blocks.observe_noisy("y", p, theta, [True, False, True], verified=[-1, -1, 0])
    expected = (0.1 * 0.3 + 0.9 * 0.9) * (0.8 * 0.7 + 0.2 * 0.1) * (0.5 * 0.3)
    assert np.exp(model.logp().eval(mode="FAST_COMPILE")) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("theta", "labels", "message"),
    [
        (np.eye(2), ["a", "b"], "whole numbers"),
        (np.eye(2), [1, 2], "from 0 to 1"),
        (np.eye(2), [0, np.nan], "whole numbers"),
        (np.eye(2), [0], "2 rows"),
        (np.eye(3), [0, 1], "2 classes"),
    ],
)
def test_observe_noisy_refuses_what_does_not_fit(theta, labels, message):
    with pm.Model(), pytest.raises(bd.InputError, match=message):
        blocks.observe_noisy("y", np.full(2, 0.5), theta, labels)


def test_data_sets_have_rungs_of_their_own(fit):
    large = bd.simulate(rows_per_label=4100, random_seed=0)
    sets = {"small": fit.data, "large": bd.prepare(large.labels, scores=large.scores)}
    assert len({data.cells.n_rungs for data in sets.values()}) == 2
    with pm.Model() as model:
        for name, data in sets.items():
            with blocks.DataSet(name, data):
                impurity = blocks.falling_impurity(data.cells.z, 3, data.cells.n_rungs)
                blocks.observe_counts(data.counts, np.eye(3), impurity, blocks.ladder_spill(3))
    for name, data in sets.items():
        dims = model.named_vars_to_dims[f"{name}::labels"]
        assert tuple(len(model.coords[dim]) for dim in dims) == data.counts.shape
