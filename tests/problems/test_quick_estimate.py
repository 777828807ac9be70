"""The point estimate straight from scores."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import bayes_decontam as bd

pytestmark = pytest.mark.filterwarnings("error::bayes_decontam.DecontaminationWarning")


def error(estimate, pi):
    return np.abs(estimate["pi"].to_numpy() - pi).sum(axis=1).mean() / 2


@pytest.mark.parametrize(
    ("n_classes", "rows"), [(2, 5000), (3, 5000), (3, [40_000, 8000, 2000]), (10, 5000)]
)
def test_planted_noise_is_found(n_classes, rows):
    sim = bd.simulate(n_classes, rows, distance=4, random_seed=1)
    estimate = bd.estimate_pi(sim.labels, scores=sim.scores)
    assert error(estimate, sim.pi) < 0.025
    assert (estimate["kappa_upper"] >= sim.kappa).all()
    assert estimate.attrs == {"failed_checks": "", "notes": ""}


def test_class_weights_and_overconfidence_are_undone():
    sim = bd.simulate(3, [20_000, 5000, 2000], random_seed=0)
    distorted = sim.scores**3 * [1, 40, 900]
    plain, other = (
        bd.estimate_pi(sim.labels, scores=scores / scores.sum(axis=1, keepdims=True))
        for scores in (sim.scores, distorted)
    )
    assert error(other, plain["pi"].to_numpy()) < 0.003


def test_frames_are_matched_by_name_and_blanks_are_noted(sim, tmp_path):
    names = pd.Index(["cat", "dog", "eel"])
    labels = pd.Series(names[sim.labels]).mask(np.arange(len(sim.labels)) == 7)
    frame = pd.DataFrame(sim.scores, columns=names).iloc[::-1, ::-1]
    estimate = bd.estimate_pi(labels, scores=frame)
    plain = bd.estimate_pi(np.delete(sim.labels, 7), scores=np.delete(sim.scores, 7, axis=0))
    np.testing.assert_allclose(estimate["pi"].sel(given=names, true=names), plain["pi"])
    assert "1 row has a blank label" in estimate.attrs["notes"]
    estimate.to_netcdf(tmp_path / "estimate.nc")
    assert xr.load_dataset(tmp_path / "estimate.nc").attrs == estimate.attrs


def test_scores_with_zeros_work_and_are_left_as_they_were(sim):
    scores = np.where(sim.scores < 0.05, 0, sim.scores).astype(np.float32)
    scores /= scores.sum(axis=1, keepdims=True)
    before = scores.copy()
    assert error(bd.estimate_pi(sim.labels, scores=scores), sim.pi) < 0.06
    np.testing.assert_array_equal(scores, before)


@pytest.mark.parametrize(
    ("check", "spoil"),
    [
        ("score_order", lambda sim: sim.scores[:, [1, 0, 2]]),
        ("signal", lambda sim: np.random.default_rng(0).permutation(sim.scores)),
        ("out_of_sample", lambda sim: 0.97 * np.eye(3)[sim.labels] + 0.01),
    ],
)
def test_doubtful_scores_are_warned_of_and_recorded(sim, check, spoil):
    with pytest.warns(bd.DecontaminationWarning) as caught:
        estimate = bd.estimate_pi(sim.labels, scores=spoil(sim))
    assert any(str(warning.message).startswith(check) for warning in caught)
    assert f"{check}: " in estimate.attrs["failed_checks"]
    assert np.isnan(estimate["pi"]).all() == (check != "out_of_sample")


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_noise_planted_with_a_common_seed_does_not_steer_the_checks(seed):
    clean = bd.simulate(3, 17_000, distance=4, pi=np.eye(3), random_seed=5)
    rng = np.random.default_rng(seed)
    flipped = rng.random(len(clean.true)) < 0.2
    labels = (clean.true + flipped * rng.integers(1, 3, len(flipped))) % 3
    pi = 0.1 + 0.7 * np.eye(3)
    assert error(bd.estimate_pi(labels, scores=clean.scores @ pi), pi) < 0.015
    assert bd.prepare(labels, scores=clean.scores @ pi).informative


@pytest.mark.parametrize("n_classes", [3, 31])
def test_noise_that_may_not_be_recoverable_is_warned_of(n_classes):
    pi = 0.7 * np.eye(n_classes) + 0.3 * np.roll(np.eye(n_classes), 1, axis=1)
    sim = bd.simulate(n_classes, 1000, distance=7, pi=pi, random_seed=0)
    with pytest.warns(bd.DecontaminationWarning, match="recoverab"):
        bd.estimate_pi(sim.labels, scores=sim.scores)


@pytest.mark.parametrize("share", [0.38, 0.45])
@pytest.mark.parametrize("n_classes", [3, 5])
def test_pair_flips_that_bend_a_linear_scorer_are_found_and_estimated(n_classes, share):
    pi = (1 - share) * np.eye(n_classes) + share * np.roll(np.eye(n_classes), 1, axis=1)
    sim = bd.simulate(n_classes, distance=3.5, pi=pi, random_seed=0)
    scores = cross_val_predict(
        LogisticRegression(), sim.features, sim.labels, method="predict_proba"
    )
    with pytest.warns(bd.DecontaminationWarning, match="pairs of classes"):
        estimate = bd.estimate_pi(sim.labels, scores=scores)
    # The nearest recoverable matrix is off by 0.14 or more.
    assert error(estimate, pi) < 0.06


def test_heavy_even_noise_is_not_taken_for_pair_flips():
    sim = bd.simulate(3, distance=3.5, pi=0.25 + 0.25 * np.eye(3), random_seed=0)
    assert error(bd.estimate_pi(sim.labels, scores=sim.scores), sim.pi) < 0.06


def test_minus_one_is_a_class_if_the_scores_have_its_column(sim):
    estimate = bd.estimate_pi(sim.labels - 1, scores=sim.scores)
    assert estimate["given"].values.tolist() == [-1, 0, 1]
    np.testing.assert_allclose(estimate["pi"], bd.estimate_pi(sim.labels, scores=sim.scores)["pi"])


def test_logits_are_refused(sim):
    with pytest.raises(bd.InputError, match="not probabilities"):
        bd.estimate_pi(sim.labels, scores=np.log(sim.scores))


def test_no_sampler_is_loaded():
    code = (
        "import sys, bayes_decontam as bd\n"
        "sim = bd.simulate(random_seed=0)\n"
        "bd.estimate_pi(sim.labels, scores=sim.scores)\n"
        "sys.exit(sorted({'pymc', 'arviz', 'jax'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
