"""Hundreds of classes: the model of the agreement, shortlists, and top-k scores."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_predict

import bayes_decontam as bd
from bayes_decontam._base.shortlists import EMPTY, Shortlist
from bayes_decontam.cells.score_checks import handfuls
from bayes_decontam.estimate.flows import fit_flows
from bayes_decontam.estimate.wrong_counts import apply_prior, noise_rates
from bayes_decontam.inputs.scores import read_scores
from bayes_decontam.results.checks import flows_verdict
from bayes_decontam.sampling.quantities import as_diagonals, flat

pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")

N_CLASSES, ROWS_PER_LABEL = 210, 25
CONTAMINATION = np.linspace(0.02, 0.4, N_CLASSES)
SHARP = {"noise": "class-conditional", "random_seed": 0}
RIVAL = np.roll(np.arange(N_CLASSES), 7)


def top(scores, k):
    return scores * (scores >= np.sort(scores, axis=1)[:, [-k]])


def ends(variable):
    return np.quantile(flat(variable), [0.05, 0.95], axis=0)


@pytest.fixture(scope="module")
def many():
    pi = np.diag(1 - CONTAMINATION) + CONTAMINATION[:, None] * np.eye(N_CLASSES)[RIVAL]
    return bd.simulate(N_CLASSES, ROWS_PER_LABEL, distance=6, pi=pi, random_seed=0)


def from_top_scores(many, **options):
    scores, by = sparse.csr_array(top(many.scores, 10)), np.arange(len(many.labels)) % 2
    return bd.decontaminate(many.labels, scores=scores, by=by, draws=150, **options)


@pytest.fixture(scope="module")
def many_fit(many):
    return from_top_scores(many, **SHARP)


@pytest.fixture(scope="module")
def default_fit(many):
    return from_top_scores(many, random_seed=0)


def test_the_noise_is_recovered_from_sparse_scores(many, many_fit):
    posterior = many_fit.idata["posterior"]
    lower, upper = ends(posterior["contamination"])
    # Three binomial deviations under 90% of 210 labels. Ignoring the data takes a width of 0.34.
    assert np.mean((lower <= CONTAMINATION) & (upper >= CONTAMINATION)) > 0.84
    assert np.mean(upper - lower) < 0.26
    rate = flat(posterior["noise_rate"])
    assert abs(rate.mean() - many.noise_rate) < 3 * rate.std() < 0.05
    assert np.allclose(posterior["prevalence"].sum("true"), 1)
    noisy = CONTAMINATION > 0.2
    assert np.mean(posterior["rival_class"][noisy, 0] == RIVAL[noisy]) > 0.9
    assert many_fit.check()["flows"].ok
    assert many_fit.check()["predictive_fit"].ok


def test_the_default_holds_the_rate_and_its_answers_agree(many, many_fit, default_fit):
    lower, upper = ends(default_fit.idata["posterior"]["noise_rate_by"])
    assert (lower < many.noise_rate).all()
    assert (many.noise_rate < upper).all()
    rate = float(default_fit.idata["posterior"]["noise_rate"].mean())
    assert default_fit.label_issues()["p_wrong"].mean() == pytest.approx(rate, abs=0.01)
    assert np.mean(default_fit.corrected_labels() != many.true) < np.mean(many.labels != many.true)
    assert np.array_equal(
        default_fit.idata["class_conditional"]["agreement"],
        many_fit.idata["posterior"]["agreement"],
    )


def test_no_draw_holds_a_matrix_of_classes(many_fit, default_fit):
    for group in (*many_fit.idata.children.values(), *default_fit.idata.children.values()):
        for variable in group.data_vars.values():
            assert list(variable.shape).count(N_CLASSES) <= 1


def test_wrong_labels_are_found_and_mended(many, many_fit):
    issues, wrong = many_fit.label_issues(), many.labels != many.true
    assert issues["p_wrong"][wrong].mean() > 0.8
    assert issues["p_wrong"][~wrong].mean() < 0.05
    assert np.mean(many_fit.corrected_labels() != many.true) < wrong.mean() / 3
    assert np.allclose(many_fit.label_probabilities().sum(axis=1), 1, atol=1e-3)
    redrawn = many_fit.sample_labels(4).to_numpy() != many.labels[:, None]
    assert redrawn.mean() == pytest.approx(wrong.mean(), abs=0.04)


def test_classifiers_are_judged_against_the_true_classes(many, many_fit):
    predictions = {
        "informed": bd.plant_flips(many.true, 0.1, random_seed=1),
        "scorer": many.true_probabilities(),
    }
    table = many_fit.compare(predictions)
    truth = {
        "informed": np.mean(predictions["informed"] == many.true),
        "scorer": np.mean(predictions["scorer"].argmax(axis=1) == many.true),
    }
    for name, accuracy in truth.items():
        assert table.loc[name, "mean"] == pytest.approx(accuracy, abs=0.03)
        assert table.loc[name, "naive"] < accuracy - 0.15
    with pytest.raises(bd.InputError, match=r"roc_auc .* limit is 200"):
        many_fit.compare(predictions, metric="roc_auc")


def test_it_is_saved_printed_and_reported(default_fit, tmp_path):
    default_fit.save(tmp_path / "fit.nc")
    loaded = bd.load(tmp_path / "fit.nc")
    assert str(loaded) == str(default_fit)
    pd.testing.assert_frame_equal(loaded.label_issues(), default_fit.label_issues())
    bd.write_report(loaded, tmp_path)
    pi = pd.read_csv(tmp_path / "pi.csv")
    assert len(pi) == 3 * N_CLASSES
    assert pi.loc[pi["mean"].idxmax(), "true"] == RIVAL[pi.loc[pi["mean"].idxmax(), "given"]]


def test_an_audit_settles_the_rate_from_one_models_votes(many):
    vote = bd.plant_flips(many.true, 0.15, random_seed=2)
    fit = bd.decontaminate(many.labels, votes=vote[:, None], draws=100, random_seed=0)
    rows = fit.plan_audit(200).rows
    true = pd.Series(many.true[rows], rows)
    # One row turns out to be of a class that no row was given.
    true.iloc[0] = 9999
    audited = fit.update(true)
    rate = flat(audited.idata["posterior"]["noise_rate"])
    # A plain sample of 200 rows would leave a deviation of 0.029.
    assert abs(rate.mean() - np.mean(many.labels != many.true)) < 3 * rate.std() < 3 * 0.026
    assert (audited.corrected_labels()[rows] == true).all()
    assert np.mean(audited.corrected_labels() == many.true) > np.mean(many.labels == many.true)


def test_verified_errors_speak_for_labels_that_the_audit_did_not_meet(many):
    # Each error is a pair of classes of its own, and the vote only hints at it.
    labels, vote = (bd.plant_flips(many.true, rate, seed) for seed, rate in enumerate([0.3, 0.7]))
    rows = np.random.default_rng(0).choice(len(labels), 200, replace=False)
    verified = pd.Series(many.true[rows], rows)
    fit = bd.decontaminate(labels, votes=vote[:, None], verified=verified, draws=100, random_seed=0)
    wrong = labels != many.true
    assert fit.idata["posterior"]["noise_rate"].mean() == pytest.approx(
        wrong[rows].mean(), abs=0.02
    )
    assert fit.idata["truth"]["effect_scale"].sel(family="pair").mean() < 1


@pytest.fixture
def whole_matrices(monkeypatch):
    # The limit moves, and not the number of classes, which would compile another model.
    monkeypatch.setattr("bayes_decontam._base.limits.MATRIX_CLASSES", N_CLASSES)
    monkeypatch.setattr("bayes_decontam.data.records.MATRIX_CLASSES", N_CLASSES)


def test_with_fewer_classes_the_draws_hold_all_of_pi(many, whole_matrices):
    drawn = bd.decontaminate(many.labels, scores=many.scores, draws=10, **SHARP).draws
    for matrix in drawn.pi, drawn.theta, drawn.spill:
        assert np.allclose(matrix.sum(axis=2), 1)
    # The identity matrix would be off by the noise rate.
    assert np.abs(drawn.pi.mean(axis=0) - many.pi).sum(axis=1).mean() / 2 < many.noise_rate / 2


def test_pure_labels_and_beliefs_are_honoured(many, whole_matrices):
    pure = np.arange(0, N_CLASSES, 2)
    labels = np.where(np.isin(many.labels, pure), many.true, many.labels)
    kept = (labels == many.labels) | ~np.isin(labels, pure)
    labels, wrong = labels[kept], (labels != many.true)[kept]
    prior = bd.Prior(contamination={151: (0.28, 0.31)})
    fit = bd.decontaminate(
        labels, scores=many.scores[kept], pure=pure, prior=prior, draws=30, **SHARP
    )
    for group in "posterior", "prior":
        contamination = flat(fit.idata[group]["contamination"])
        assert not contamination[:, pure].any()
        # The belief is ten times as narrow as what 25 rows can tell.
        assert np.quantile(contamination[:, 151], [0.05, 0.95]) == pytest.approx(
            (0.28, 0.31), abs=0.01
        )
    rate = flat(fit.idata["posterior"]["noise_rate"])
    assert abs(rate.mean() - wrong.mean()) < 3 * rate.std() < 0.05
    assert np.allclose(fit.draws.theta.sum(axis=2), 1)


def test_labels_that_are_all_pure_have_no_noise(many, whole_matrices):
    fit = bd.decontaminate(many.labels, scores=many.scores, pure=range(N_CLASSES), draws=10)
    assert fit.summary().loc["noise_rate", "upper"] == pytest.approx(0, abs=1e-9)


def test_a_belief_moves_draws_as_bayes_rule_does():
    rng = np.random.default_rng(0)
    draws = rng.beta(3, 97, 200_000)
    weights = np.exp(-9 * (logit(draws) - logit(0.06)) ** 2 / 2)
    exact = np.quantile(draws, [0.05, 0.95], weights=weights, method="inverted_cdf")
    moved = apply_prior(draws[:2000], logit(0.06), 9)
    assert np.quantile(moved, [0.05, 0.95]) == pytest.approx(exact, rel=0.05)
    # No wrong row among 500 outweighs a belief in 20% to 40%.
    assert apply_prior(rng.beta(0.5, 500, 2000), logit(0.3), 11).max() < 0.1


def test_a_class_that_leaks_into_every_label_is_found_in_the_other_ladders():
    same = np.eye(N_CLASSES)
    sim = bd.simulate(N_CLASSES, 200, distance=6, pi=0.97 * same + 0.03 * same[0], random_seed=0)
    learner = LinearDiscriminantAnalysis(solver="eigen")
    scores = cross_val_predict(learner, sim.features, sim.labels, method="predict_proba", cv=2)
    fit = bd.decontaminate(sim.labels, scores=scores, draws=50, **SHARP)
    rate = flat(fit.idata["posterior"]["noise_rate"])
    assert abs(rate.mean() - sim.noise_rate) < 3 * rate.std() < sim.noise_rate
    assert np.mean(fit.idata["posterior"]["rival_class"][1:, 0] == 0) > 0.9


@pytest.mark.parametrize(
    "options",
    [
        {"support": "recoverable"},
        {"prior": bd.Prior(pi={(0, 1): (0.1, 0.2)})},
        {"verified": {0: 0}},
    ],
)
def test_what_needs_nuts_on_too_large_a_pi_is_set_aside_aloud(many, whole_matrices, options):
    fit = bd.decontaminate(many.labels, scores=many.scores, draws=50, **SHARP, **options)
    assert fit.check()["shortcut"].status == "fail"
    assert fit.support == "invertible"
    assert fit.draws.pi.shape == (100, N_CLASSES, N_CLASSES)
    assert fit.summary().loc["noise_rate", "mean"] == pytest.approx(many.noise_rate, abs=0.05)


def test_a_long_tail_of_rare_classes_keeps_its_ladders():
    label_counts = np.append(np.geomspace(3, 300, 99), 1).round()
    assert np.flatnonzero(handfuls(label_counts)).tolist() == [99]


def test_flows_that_contradict_the_ladders_fail_their_check(many_fit):
    rows, drawn = many_fit.data.rows, as_diagonals(many_fit.idata["posterior"].to_dataset())

    def verdict(agreement):
        flows = fit_flows(
            *(rows.scores, rows.given, rows.ladder, rows.rung, rows.sizes),
            agreement=agreement.mean(axis=0),
            impurity=drawn.impurity.mean(axis=0),
        )
        by_ladders = noise_rates(flows, agreement, np.random.default_rng(0)).mean()
        return flows_verdict(by_ladders, 1 - flows.after[:, 0].mean())

    assert verdict(drawn.agreement).ok
    assert not verdict(drawn.agreement + (1 - drawn.agreement) / 4).ok


@pytest.mark.parametrize(
    "call",
    [
        lambda fit, sim: fit.draws,
        lambda fit, sim: fit.point_estimate,
        lambda fit, sim: fit.quantify(scores=sim.scores),
        lambda fit, sim: fit.clean_distribution(sim.features[:, 0]),
        lambda fit, sim: fit.plan_audit(10, target="slices"),
        lambda fit, sim: bd.build_model(fit.data),
        lambda fit, sim: bd.decontaminate(sim.labels, scores=sim.scores, pure=[0]),
    ],
)
def test_what_needs_all_of_pi_says_so(many, many_fit, call):
    with pytest.raises(bd.InputError, match="210 classes, and for that the limit is 200"):
        call(many_fit, many)


def test_too_many_draws_for_the_classes_are_refused(many):
    with pytest.raises(bd.InputError, match="for 210 classes the limit is"):
        bd.decontaminate(many.labels, draws=100_000)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix, np.asarray, pd.DataFrame])
def test_top_k_scores_share_what_is_left(form):
    scores = np.array([[0.5, 0.3, 0, 0], [0, 0, 0.7, 0], [0, 0.5, 0, 0.5]])
    completed = [[0.5, 0.3, 0.1, 0.1], [0.1, 0.1, 0.7, 0.1], [0, 0.5, 0, 0.5]]
    assert np.allclose(read_scores(form(scores), pd.RangeIndex(4)), completed)


@pytest.mark.parametrize("row", [[0, 0, 0, 0], [0.1, 0.1, 0, 0], [0.9, 0.8, 0, 0]])
def test_sparse_rows_that_are_no_top_scores_are_refused(row):
    with pytest.raises(bd.InputError, match="not probabilities in rows 1"):
        read_scores(sparse.csr_array([[0.5, 0.3, 0, 0], row]), pd.RangeIndex(4))


def test_a_shortlist_keeps_every_class_s_probability():
    shares = np.full(6, 1 / 6)
    first = Shortlist.of(np.array([[2, 2, EMPTY, 4, 1], [0, EMPTY, 0, 0, 0]]), 2, shares)
    assert first.classes.tolist() == [[2, 4, EMPTY], [0, EMPTY, EMPTY]]
    probabilities = np.array([[0.5, 0.3, 0.2], [0.5, 0, 0.5]])
    whole = first.spread(probabilities)
    assert np.allclose(whole, [[0.05, 0.05, 0.5, 0.05, 0.3, 0.05], [0.5, *[0.1] * 5]])
    other = Shortlist.of(np.array([[4, 5], [3, 0]]), 2, shares)
    assert np.allclose(first.moved(probabilities, other), other.gather(whole))
    picked = first.take(np.zeros(200, int)).pick(np.full(200, 2), np.random.default_rng(0))
    assert set(picked) == {0, 1, 3, 5}


@pytest.mark.parametrize(
    "call",
    [
        lambda labels: bd.estimate_pi(labels, scores=np.eye(201)[labels]),
        lambda labels: bd.decontaminate_crowd(np.column_stack([labels, labels[::-1]])),
        lambda labels: bd.decontaminate_partial([[each] for each in labels], features=labels),
        lambda labels: bd.DecontaminatedClassifier().fit(labels[:, None], labels),
    ],
)
def test_calls_that_need_the_whole_matrix_name_their_limit(call):
    with pytest.raises(bd.InputError, match="200"):
        call(np.arange(201).repeat(3))
