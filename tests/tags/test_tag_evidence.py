"""What the features and scores of tags reveal: random flips, and the rows' themes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

import bayes_decontam as bd
from bayes_decontam.tags.flips import Curve
from bayes_decontam.tags.lifts import lifts_of

QUICK = {"draws": 250, "random_seed": 0, "progressbar": False}


def scored(seed, n_rows=3000, n_tags=6):
    rng = np.random.default_rng(seed)
    log_odds = 3 * rng.normal(size=(n_rows, n_tags)) + np.linspace(-6, -1, n_tags)
    return rng, log_odds, rng.random(log_odds.shape) < expit(log_odds)


def test_a_curve_finds_both_flip_rates():
    rng, log_odds, true = scored(0, 40_000, 2)
    x, true = np.column_stack([np.ones(40_000), log_odds[:, 1]]), true[:, 1]
    given = true ^ (rng.random(40_000) < np.where(true, 0.25, 0.04))
    curve = Curve.fit(x, given, flipped=True)
    assert (curve.spurious, curve.missed) == pytest.approx((0.04, 0.25), rel=0.15)
    assert curve.weights == pytest.approx([0, 1], abs=0.1)
    assert expit(curve.log_odds(x, given))[~given].mean() == pytest.approx(true[~given].mean(), 0.1)

    reference = LogisticRegression(alpha=0).fit(x[:, 1:], given)
    expected = [*reference.intercept_, *reference.coef_[0]]
    assert Curve.fit(x, given, flipped=False).weights == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_flips_are_told_from_errors_on_hard_rows(seed):
    rng, log_odds, true = scored(seed)
    flipped = true ^ (rng.random(true.shape) < 0.05)
    unsure = rng.random(true.shape) < expit(log_odds)
    assert "flips" in lifts_of(flipped, None, log_odds, rng)
    assert "flips" not in lifts_of(unsure, None, log_odds, rng)


def test_even_flips_are_ranked_nearly_as_well_as_by_bayes_rule():
    rng, log_odds, true = scored(3)
    wrong = rng.random(true.shape) < 0.05
    issues = bd.decontaminate_tags(true ^ wrong, scores=log_odds, **QUICK).label_issues()
    best = np.where(true ^ wrong, -log_odds, log_odds).ravel()
    ours, exact = (average_precision_score(wrong.ravel(), p) for p in (issues["p_wrong"], best))
    assert ours > exact - 0.03


@pytest.mark.filterwarnings("ignore:verified_fit")
def test_verified_rows_find_evidence_for_a_tag_that_was_given_at_random():
    rng = np.random.default_rng(0)
    theme = rng.normal(size=(600, 1))
    true = pd.DataFrame(rng.random((600, 5)) < expit(3 * theme - 1))
    tags, scores = true.copy(), 3 * theme + rng.normal(size=true.shape)
    tags[0], scores[:, 0] = rng.random(600) < 0.2, np.nan
    fit = bd.decontaminate_tags(tags, scores=scores, verified=true[:50], picked="random", **QUICK)
    assert roc_auc_score(true[0][50:], fit.label_probabilities()[0][50:]) > 0.8
