import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayes_decontam as bd
from bayes_decontam.classifier import DecontaminatedClassifier
from bayes_decontam.simulation.pulses import simulate_pulses

DRAWS = ("chain", "draw")


@pytest.fixture(scope="module")
def pulses():
    return simulate_pulses(random_seed=0)


@pytest.fixture(scope="module")
def new_run():
    return simulate_pulses({"run": 0.15}, 20_000, random_seed=1)


@pytest.fixture(scope="module")
def discriminator(pulses):
    model = DecontaminatedClassifier(
        make_pipeline(StandardScaler(), LogisticRegression()),
        "neyman-pearson",
        risk_limits={"gamma": 0.02},
        noise="class-conditional",
        random_state=0,
    )
    return model.fit(pulses.features, pulses.labels)


def test_sources_are_mixed_as_asked_and_neutrons_have_longer_tails(pulses):
    fractions = [
        np.mean(pulses.true[pulses.labels == s] == "neutron") for s in ("gamma", "neutron")
    ]
    np.testing.assert_allclose(fractions, [0.04, 0.7], atol=0.025)
    tails = pulses.features["tail_fraction"].groupby(pulses.true).mean()
    assert tails["neutron"] > 1.5 * tails["gamma"]
    assert pulses.waveforms.equals(simulate_pulses(random_seed=0).waveforms)


def test_the_contamination_of_each_source(discriminator):
    contamination = discriminator.decontamination_.idata.posterior["contamination"]
    np.testing.assert_allclose(contamination.mean(DRAWS), [0.04, 0.3], atol=0.05)


def test_the_clean_neutron_shape_is_nearer_than_the_sources(pulses, new_run, discriminator):
    result = discriminator.decontamination_.clean_distribution(pulses.shapes)
    truth = new_run.shapes[new_run.true == "neutron"].mean().to_numpy()
    clean = result.posterior["mean"].sel(true="neutron").mean(DRAWS)
    naive = result.observed_data["mean"].sel(given="neutron")
    assert np.abs(clean - truth).sum() < 0.4 * np.abs(naive - truth).sum()


def test_the_discriminator_rejects_gammas_and_keeps_neutrons(new_run, discriminator):
    accepted = discriminator.predict(new_run.features) == "neutron"
    assert accepted[new_run.true == "gamma"].mean() <= 0.02
    assert accepted[new_run.true == "neutron"].mean() > 0.5


def test_the_neutron_fraction_of_a_new_run(new_run, discriminator):
    result = discriminator.decontamination_.quantify(features=new_run.features)
    assert result.posterior["prevalence"].sel(true="neutron").mean() == pytest.approx(
        0.15, abs=0.03
    )


@pytest.mark.parametrize(
    "options",
    [{"sources": {}}, {"sources": {"a": 30}}, {"pulses_per_source": 10**9}, {"threshold": 0}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(bd.InputError, match=next(iter(options))):
        simulate_pulses(**options)
