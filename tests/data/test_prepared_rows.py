"""What `prepare` makes of rows that come in another order."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import bayes_decontam as bd


def pairing(labels, **arguments):
    findings = bd.prepare(labels, **arguments).findings
    return [verdict.status for verdict in findings if verdict.name == "row_pairing"]


@pytest.mark.parametrize("name", ["predictions", "votes", "by", "groups", "sample_weight"])
def test_a_shuffled_series_beside_arrays_fails_unless_they_were_shuffled_with_it(sim, name):
    values = pd.Series(sim.true + (name == "sample_weight")).sample(frac=1, random_state=0)
    assert pairing(sim.labels, scores=sim.scores, **{name: values}) == ["fail"]
    at = values.index
    assert pairing(sim.labels[at], scores=sim.scores[at], **{name: values}) == []
    assert pairing(pd.Series(sim.labels), scores=sim.scores, **{name: values}) == []


def test_scores_with_a_signal_vouch_for_the_columns_of_their_frame(sim):
    scores = pd.DataFrame(sim.scores).sample(frac=1, random_state=0)
    labels, groups = sim.labels[scores.index], scores.index.to_series() % 499
    assert pairing(labels, scores=scores, groups=groups) == []
    assert pairing(labels, scores=scores.to_numpy(), groups=groups) == ["note"]


def test_the_scorer_learns_from_the_same_weighted_rows_in_any_order(sim):
    rng, n_rows = np.random.default_rng(0), len(sim.labels)
    weight, options = (
        rng.gamma(2, size=n_rows),
        {"estimator": LogisticRegression(), "random_seed": 0},
    )
    first, second = (
        bd.prepare(sim.labels[at], features=sim.features[at], sample_weight=weight[at], **options)
        for at in (np.arange(n_rows), rng.permutation(n_rows))
    )
    np.testing.assert_array_equal(first.counts, second.counts)
