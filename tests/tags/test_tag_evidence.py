"""What features, scores and votes reveal of tags, and when they cannot be trusted."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

import bayes_decontam as bd
from bayes_decontam.tags.flips import Curve
from bayes_decontam.tags.lifts import guesses_of, lifts_of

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
    assert "flips" in lifts_of(flipped, [log_odds], rng)
    assert "flips" not in lifts_of(unsure, [log_odds], rng)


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


def noisy(true, rng):
    return true ^ (rng.random(true.shape) < np.where(true, 0.2, 0.004))


@pytest.mark.parametrize("n_voters", [1, 3])
def test_votes_on_rare_tags_find_errors_and_invent_none(n_voters):
    rng = np.random.default_rng(0)
    true = rng.random((1500, 12)) < 0.03
    tags, *others = (noisy(true, rng) for _ in range(1 + n_voters))
    fit = bd.decontaminate_tags(tags, votes=dict(enumerate(others)), **QUICK)
    wrong, p_wrong = (tags != true).ravel(), fit.label_issues()["p_wrong"].to_numpy()
    against = sum(each != tags for each in others).ravel()
    lower, upper = fit.idata["posterior"]["noise_rate"].quantile([0.05, 0.95])
    assert lower < wrong.mean() < upper < 0.1
    assert p_wrong[tags.ravel() & (against == 0)].mean() < 0.25
    assert average_precision_score(wrong, p_wrong) > average_precision_score(wrong, against) - 0.05


def test_a_voters_gaps_and_copies_change_no_tags():
    rng = np.random.default_rng(0)
    true = rng.random((600, 5)) < 0.2
    tags, gaps = noisy(true, rng), rng.random(true.shape) < 0.5
    votes = {"ann": np.where(gaps, np.nan, true), "copy": tags}
    changed = bd.decontaminate_tags(tags, votes=votes, **QUICK).corrected_tags().to_numpy() != tags
    assert not changed[gaps].any()
    assert changed[~gaps & (tags != true)].mean() > 0.5


def doubts(tags, **evidence):
    fit = bd.decontaminate_tags(tags, **evidence, **QUICK)
    found = (each for each in fit.verdicts if each.name != "verified_rows")
    return {each.name: each.status for each in found if each.status != "pass"}


@pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")
def test_evidence_that_says_too_much_or_nothing_is_named():
    rng, log_odds, true = scored(0, 800)
    tags = noisy(true, rng)
    in_sample = RandomForestClassifier(30, random_state=0).fit(log_odds, tags)
    assert doubts(tags, scores=log_odds, features=log_odds) == {}
    assert doubts(tags, scores=in_sample.predict_proba(log_odds)) == {"scores_leakage": "fail"}
    assert doubts(tags, features=np.c_[log_odds, tags[:, 3]]) == {"features_leakage": "note"}
    for scores in log_odds[:, ::-1], -log_odds, log_odds * 0, log_odds * np.nan:
        assert doubts(tags, scores=scores) == {"scores_signal": "fail"}
    shuffled = pd.DataFrame(log_odds).sample(frac=1, random_state=0)
    assert doubts(tags, scores=shuffled)["row_pairing"] == "fail"
    named = pd.DataFrame(log_odds).assign(id=[f"row{n}" for n in range(800)])
    assert doubts(tags, features=named) == {"feature_columns": "note"}


def test_an_infinite_logit_is_the_surest_score_and_no_gap():
    _, log_odds, true = scored(0, 300)
    sure = np.where(log_odds > 3, np.inf, log_odds)
    guess = guesses_of(true, None, sure, np.random.default_rng(0))["scores"][:, -1]
    assert (guess[log_odds[:, -1] > 3] == guess.max()).all()


def test_an_unverified_evaluation_does_not_blame_good_scores():
    _, log_odds, true = scored(0, 300)
    fit = bd.decontaminate_tags(true, scores=log_odds, **QUICK)
    with pytest.warns(bd.DecontaminationWarning) as found:
        fit.evaluate(log_odds > 0, progressbar=False)
    assert [str(each.message).split(":")[0] for each in found] == ["verified_rows"]
