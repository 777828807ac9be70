"""The classifier inside and around scikit-learn's meta-estimators, and with verified rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayes_decontam as bd
from bayes_decontam.classifier.training import SoftLabels, tuned_logistic
from bayes_decontam.classifier.verified import read_verified
from bayes_decontam.classifier.weighting import fit_weighted, require_weights
from bayes_decontam.inputs.labels import BLANK
from bayes_decontam.inputs.weights import Weights

pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")

NAMES = pd.Index(["ant", "bee", "cat"])
LINEAR = LogisticRegression()
PIPELINE = make_pipeline(StandardScaler(), LINEAR)
MEMBERS = [("pipeline", PIPELINE), ("bayes", GaussianNB())]
GRID = {"logisticregression__alpha": [1, 2]}
INSIDE = {
    "pipeline": PIPELINE,
    "boosting": make_pipeline(StandardScaler(), AdaBoostClassifier(n_estimators=3)),
    "voting": VotingClassifier(MEMBERS, voting="soft"),
    "stacking": StackingClassifier(MEMBERS, cv=2),
    "search": GridSearchCV(PIPELINE, GRID, cv=2, error_score="raise"),
    "scored search": GridSearchCV(PIPELINE, GRID, cv=2, scoring="neg_log_loss"),
    "search over models": GridSearchCV(PIPELINE, {"logisticregression": [GaussianNB()]}, cv=2),
    "calibration": CalibratedClassifierCV(PIPELINE, cv=2),
    "one against the rest": OneVsRestClassifier(LINEAR),
}


@pytest.fixture(scope="module")
def wrapper(tmp_path_factory):
    memory = str(tmp_path_factory.mktemp("fits"))
    return bd.DecontaminatedClassifier(LINEAR, scorer=LINEAR, memory=memory, random_state=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("kind", INSIDE)
def test_weights_reach_every_classifier(kind, routing):
    # Each row comes under both classes, so only the weights tell them apart.
    points = np.random.default_rng(0).normal(size=(100, 1))
    labels = np.tile([0, 1], 100)
    weights = np.where(labels == (points.repeat(2) > 0), 1, 0.02)
    require_weights(INSIDE[kind])
    with config_context(enable_metadata_routing=routing):
        model = fit_weighted(INSIDE[kind], points.repeat(2, axis=0), labels, weights)
        assert model.predict([[-1.0], [1.0]]).tolist() == [0, 1]
        assert model.predict_proba([[1.0]])[0, 1] > 0.7


def test_a_member_that_takes_no_weights_is_named():
    with pytest.raises(bd.InputError, match="KNeighborsClassifier"):
        require_weights(VotingClassifier([("near", KNeighborsClassifier()), *MEMBERS]))


@pytest.mark.parametrize("kind", ["voting", "stacking", "search"])
def test_around_a_meta_estimator(sim, wrapper, kind):
    with config_context(enable_metadata_routing=kind == "search"):
        model = clone(wrapper).set_params(estimator=INSIDE[kind]).fit(sim.features, sim.labels)
        assert model.score(sim.features, sim.true) > 0.85


def test_hard_voting_is_refused_with_its_remedy(sim):
    with pytest.raises(bd.InputError, match='voting="soft"'):
        bd.prepare(sim.labels, features=sim.features, estimator=VotingClassifier(MEMBERS))


def test_inside_ensembles(sim, wrapper):
    members = [("ours", wrapper), ("plain", LINEAR)]
    for model in VotingClassifier(members, voting="soft"), StackingClassifier(members, cv=2):
        model.fit(sim.features, NAMES[sim.labels])
        assert model.score(sim.features, NAMES[sim.true]) > 0.83


def test_routed_rows_reach_it_in_a_pipeline_in_other_processes(sim, wrapper):
    rows = np.arange(len(sim.true))
    verified = np.where(rows % 20 == 0, NAMES[sim.true], None)
    with config_context(enable_metadata_routing=True):
        last = clone(wrapper).set_params(estimator=PIPELINE)
        last.set_fit_request(groups=True, verified=True)
        result = cross_validate(
            make_pipeline(StandardScaler(), last),
            sim.features,
            NAMES[sim.labels].to_numpy(dtype=object),
            params={"groups": rows // 3, "verified": verified},
            cv=GroupKFold(2),
            n_jobs=-1,
            error_score="raise",
            return_estimator=True,
            return_indices=True,
        )
    for pipeline, trained in zip(result["estimator"], result["indices"]["train"], strict=True):
        likeliest = pipeline[-1].decontamination_.label_probabilities().to_numpy()
        checked = trained % 20 == 0
        assert pipeline[-1].decontamination_.data.n_verified == checked.sum()
        np.testing.assert_allclose(likeliest[checked, sim.true[trained][checked]], 1)


GIVEN = np.array([0, 1, 2, 0])
INDEX = pd.Index([40, 30, 20, 10])


@pytest.mark.parametrize(
    ("verified", "names"),
    [
        ([None, "cat", "", "ant"], None),
        ({1: "cat", 3: "ant", 0: None}, None),
        (pd.Series(["ant", None, "cat", None], [3, 2, 1, 0]), None),
        (pd.Series([None, "cat", None, "ant"], INDEX), None),
        (pd.Series([None, "cat", None, "ant"], [7, 7, 7, 7]), pd.Index([7, 7, 7, 7])),
        (pd.Series(["ant", None, "cat", None], INDEX[::-1]), INDEX),
        ({30: "cat", 10: "ant", 50: "bee"}, INDEX),
    ],
)
def test_verified_rows_in_each_form(verified, names):
    assert read_verified(verified, names, GIVEN, NAMES)[0].tolist() == [BLANK, 2, BLANK, 0]


@pytest.mark.parametrize(
    ("verified", "names"), [(["ant"], None), ({1: "ant", 4: "ant"}, None), ({1: "ant"}, INDEX)]
)
def test_verified_rows_that_cannot_be_placed_are_refused(verified, names):
    with pytest.raises(bd.InputError, match="one entry for each row"):
        read_verified(verified, names, GIVEN, NAMES)


def test_positions_that_a_split_has_moved_fail_a_check():
    given = np.random.default_rng(0).integers(3, size=500)
    verified = dict(enumerate(NAMES[given[:100]]))
    assert read_verified(verified, None, given, NAMES)[1] == []
    assert not read_verified(verified, None, given[100:], NAMES)[1][0].ok


@pytest.mark.parametrize("scale", [0.01, 100])
def test_the_default_penalty_suits_features_of_any_scale(scale):
    rng = np.random.default_rng(0)
    true = rng.integers(2, size=3300)
    features = scale * rng.normal(0.3 * true[:, None], size=(3300, 100))
    given = np.where(rng.random(300) < 0.15, 1 - true[:300], true[:300])
    labels = SoftLabels(features[:300], np.eye(2)[given], np.ones(2), Weights(*np.ones((2, 300))))
    model = tuned_logistic(labels, np.arange(300) % 5, 0).fit(features[:300], given)
    unpenalised = LogisticRegression(alpha=1e-3 * scale**2).fit(features[:300], given)
    accuracy = [each.score(features[300:], true[300:]) for each in (model, unpenalised)]
    assert accuracy[0] > accuracy[1] + 0.05
