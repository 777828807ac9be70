"""The scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    check_memory,
    validate_data,
)

from bayes_decontam._base.arrays import FloatArray, Seed, integer_seed
from bayes_decontam._base.limits import check_matrix
from bayes_decontam._base.verdicts import (
    InputError,
    Verdict,
    require_one_of,
    warn_of_failures,
    without_warnings,
)
from bayes_decontam.classifier import options
from bayes_decontam.classifier.checks import classifier_checks
from bayes_decontam.classifier.decisions import HeldOut, RiskLimits, costs_of, decide, minmax
from bayes_decontam.classifier.features import readable_features, validated
from bayes_decontam.classifier.training import (
    SoftLabels,
    calibrated,
    fit_calibration,
    tuned_logistic,
)
from bayes_decontam.classifier.verified import read_verified, row_names
from bayes_decontam.classifier.weighting import require_weights
from bayes_decontam.data.picking import Picked
from bayes_decontam.inputs.labels import BLANK
from bayes_decontam.model.assumptions import Noise
from bayes_decontam.model.priors import Prior
from bayes_decontam.problems.label_noise import decontaminate
from bayes_decontam.results.fit import Fit
from bayes_decontam.sampling.quantities import flat
from bayes_decontam.scorer.folds import fold_numbers
from bayes_decontam.scorer.learners import Learner, users_learner


class DecontaminatedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Learn from contaminated labels, and predict the true classes.

    It infers the noise with `decontaminate`, trains `estimator` on each row's probabilities of
    the true classes, and sets the decision rule on held-out predictions. Rows whose true classes
    were verified correct both.

    Parameters
    ----------
    estimator : scikit-learn classifier, optional
        It must have ``predict_proba`` or ``decision_function``. It, or each classifier in a
        pipeline, search or ensemble, must take ``sample_weight``. By default a logistic
        regression whose penalty is chosen on held-out rows; text and gaps are encoded for it.
    objective : {"accuracy", "balanced", "cost", "minmax", "neyman-pearson"}, default "accuracy"
        What `predict` minimises: the share of mistakes; the mean of the classes' risks; the mean
        cost; the largest risk; or the mistakes on the other classes, subject to `risk_limits`.
        A class's risk is the share of its rows that are predicted as another class.
    cost_matrix : array or DataFrame of shape (true, predicted), optional
        For "cost". An array is in the order of `classes_`, and a DataFrame is matched by name.
    risk_limits : mapping of class to float, optional
        For "neyman-pearson": the most risk that each named class may have.
    confidence : float, default 0.9
        The posterior probability with which all the limits must hold, from 0.5 to 0.99.
    prevalence : mapping of class to share, or label, optional
        The true class shares of the rows to be predicted, if they differ from those in training.
        A label stands for the mixture in the rows with that label.
    scorer : scikit-learn classifier, optional
        What `decontaminate` cross-fits to find the noise, in place of its default.
    picked : {"auto", "random", "evidence", "true-class"}, default "auto"
        How the verified rows were chosen, as for `decontaminate`.
    noise : {"auto", "class-conditional", "hard-cases"}, default "auto"
        As for `decontaminate`. The default allows for errors that depend on the row, so with
        nothing verified `risks_` is wide and a risk limit keeps a large margin. If you know that
        the errors depend on the true class alone, "class-conditional" is far sharper.
    pure, prior, draws, chains
        As for `decontaminate`, but `draws` is 500 by default.
    memory : str or joblib.Memory, optional
        A folder in which to cache the inference about the noise. With a fixed `random_state`, a
        grid search over `estimator` or `objective` then samples once a fold.
    random_state : int or RandomState, optional
        Also seeds `estimator` and `scorer`, where they have no seed of their own.
    progressbar : bool, default False

    Attributes
    ----------
    classes_ : array of shape (classes,)
    decontamination_ : Fit
        What was inferred about the noise.
    risks_ : xarray.DataTree
        `Fit.evaluate` of the out-of-fold predictions, for the population that the training rows
        came from. Its posterior holds ``risk[true]``, ``confusion``, ``accuracy`` and more.
    checks_ : Checks
        The verdicts of the fit and of `risks_` and, for "neyman-pearson", ``risk_limits``.
    estimator_ : scikit-learn classifier
        Trained on all rows. Its classes are positions in `classes_`.
    decision_costs_ : array of shape (true, predicted)
        `predict` picks the class with the least expected cost under `predict_proba`.
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.

    Examples
    --------
    >>> sim = bd.simulate(random_seed=0)
    >>> model = bd.DecontaminatedClassifier(objective="minmax", random_state=0)
    >>> model.fit(sim.features, sim.labels).predict(sim.new_rows(5).features)
    """

    def __init__(
        self,
        estimator: Any = None,
        objective: str = "accuracy",
        *,
        cost_matrix: Any = None,
        risk_limits: Any = None,
        confidence: float = 0.9,
        prevalence: Any = None,
        scorer: Any = None,
        noise: Noise = "auto",
        picked: Picked = "auto",
        pure: Any = None,
        prior: Prior | None = None,
        draws: int = 500,
        chains: int = 2,
        memory: Any = None,
        random_state: Seed = None,
        progressbar: bool = False,
    ) -> None:
        self.estimator = estimator
        self.objective = objective
        self.cost_matrix = cost_matrix
        self.risk_limits = risk_limits
        self.confidence = confidence
        self.prevalence = prevalence
        self.scorer = scorer
        self.noise = noise
        self.picked = picked
        self.pure = pure
        self.prior = prior
        self.draws = draws
        self.chains = chains
        self.memory = memory
        self.random_state = random_state
        self.progressbar = progressbar

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        frequencies: Any = None,
        groups: Any = None,
        verified: Any = None,
    ) -> Self:
        """Infer the noise in `y`, train the estimator, and set the decision rule.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (rows, features), or list of strings
        y : array-like of shape (rows,)
            The given labels, matched to `X` by position.
        sample_weight : array-like of shape (rows,), optional
            Event weights. Their scale does not matter, so they do not stand for repeated rows.
        frequencies : array-like of shape (rows,), optional
            How many independent rows each line stands for, as in a histogram.
        groups : array-like of shape (rows,), optional
            Rows of one group share a fold, and are not counted as independent.
        verified : array-like of shape (rows,), mapping or Series, optional
            The true classes of the rows that were checked: an entry for each row, blank for the
            others, or a mapping from the row's index label, or else its position. A mapping by
            position does not survive cross-validation. One checker's sheet serves as a mapping.
        """
        # Several steps would repeat a warning, and a cached one would give none.
        with without_warnings():
            self._fit(X, y, (sample_weight, frequencies), groups, verified)
        warn_of_failures(self.checks_.values())
        return self

    def _fit(self, X: Any, y: Any, weighting: tuple[Any, Any], groups: Any, verified: Any) -> None:
        require_one_of("objective", self.objective, options.OBJECTIVES)
        for option, user in {"cost_matrix": "cost", "risk_limits": "neyman-pearson"}.items():
            value, chosen = getattr(self, option), self.objective == user
            options.require_together(option, value, f'objective="{user}"', chosen)
        seed = integer_seed(self.random_state)
        estimator = users_learner(self._base_estimator(), seed).model
        require_weights(estimator)
        names = row_names(X, y)
        y = validate_data(self, y=y)
        X = validated(self, X, reset=True)
        check_consistent_length(X, y)
        check_classification_targets(y)
        self.classes_, given = np.unique(y, return_inverse=True)
        weights = options.read_row_weights(*weighting, len(y))
        if len(np.unique(given[weights.mass > 0])) < 2:
            raise InputError("The labels hold only one class. Pass rows of at least two.")
        classes = pd.Index(self.classes_)
        check_matrix(len(classes), "The classifier", "Train on decontaminate's corrected_labels.")
        costs = options.read_costs(self.cost_matrix, classes)
        limits = options.read_limits(self.risk_limits, self.confidence, classes)
        prevalence = options.read_prevalence(self.prevalence, classes)
        groups = None if groups is None else np.asarray(groups)
        true, verdicts = read_verified(verified, names, given, classes)
        checked = np.flatnonzero(true != BLANK)
        is_named = isinstance(X, pd.Series | pd.DataFrame)
        readable, encoder = readable_features(X, given, estimator, default=self.estimator is None)
        by_row = pd.Series(self.classes_[true[checked]], X.index[checked] if is_named else checked)

        self.decontamination_: Fit = check_memory(self.memory).cache(decontaminate)(
            y,
            features=X,
            estimator=self.scorer,
            groups=groups,
            sample_weight=weights.weight,
            frequencies=weights.frequency,
            classes=list(self.classes_),
            verified=by_row if len(checked) else None,
            noise=self.noise,
            picked=self.picked,
            pure=self.pure,
            prior=self.prior,
            draws=self.draws,
            chains=self.chains,
            random_seed=seed,
            progressbar=self.progressbar,
        )
        membership = self.decontamination_.label_probabilities().to_numpy(dtype=float)
        mass = weights.mass
        trained_shares = (mass @ membership + 0.5) / (mass.sum() + len(classes) / 2)
        if isinstance(prevalence, int):
            pi = flat(self.decontamination_.idata["posterior"].to_dataset()["pi"])
            prevalence = pi[:, prevalence].mean(axis=0) + 1e-9
        shares = trained_shares if prevalence is None else prevalence
        if self.objective not in ("accuracy", "cost"):
            costs = costs_of(1 / shares)
        self._shift = shares / trained_shares

        # Weighing the classes by what is at stake spends a limited estimator where it matters.
        stakes = self._shift * np.ptp(costs, axis=1)
        labels = SoftLabels(readable, membership, np.maximum(stakes, 1e-3 * stakes.max()), weights)
        rng = np.random.default_rng(seed)
        folds = fold_numbers(X, given, groups=groups, random_seed=seed)
        if self.estimator is None:
            estimator = tuned_logistic(labels, folds, seed)
        scores = labels.held_out_scores(estimator, folds, rng)
        self.estimator_ = labels.train(estimator, labels.counted, rng).model
        if encoder is not None:
            self.estimator_ = make_pipeline(encoder, self.estimator_)
        self._calibration = fit_calibration(scores, membership, mass, rng)
        held_out = HeldOut(
            calibrated(scores, self._calibration, self._shift), membership * mass[:, None]
        )
        class_sizes = mass.sum() * trained_shares / self.decontamination_.data.design_effect
        verdicts += self._set_rule(held_out, costs, limits, class_sizes)
        self.checks_ = classifier_checks(self.decontamination_.verdicts, self.risks_, verdicts)

    def _set_rule(
        self, held_out: HeldOut, costs: FloatArray, limits: FloatArray, class_sizes: FloatArray
    ) -> list[Verdict]:
        fit = self.decontamination_

        def evaluate(costs: FloatArray) -> xr.DataTree:
            names = self.classes_[decide(held_out.probabilities, costs)]
            return fit.evaluate(names, scope="population", progressbar=self.progressbar)

        if self.objective == "neyman-pearson":
            rule = RiskLimits(limits, self.confidence, fit.classes)
            self.decision_costs_, self.risks_, verdict = rule.meet(held_out, class_sizes, evaluate)
            return [verdict]
        if self.objective == "minmax":
            self.decision_costs_, self.risks_ = minmax(held_out, evaluate)
        else:
            self.decision_costs_, self.risks_ = costs, evaluate(costs)
        return []

    def predict_proba(self, X: Any) -> FloatArray:
        """The probabilities of the true classes, whatever the objective: (rows, classes)."""
        check_is_fitted(self)
        X = validated(self, X, reset=False)
        learner = Learner(self.estimator_)
        scores = learner.probabilities(X, np.arange(X.shape[0]), len(self.classes_))
        return calibrated(scores, self._calibration, self._shift)

    def predict(self, X: Any) -> Any:
        """The true classes that best serve the objective: the likeliest only for "accuracy"."""
        probabilities = self.predict_proba(X)
        return self.classes_[decide(probabilities, self.decision_costs_)]

    def _base_estimator(self) -> Any:
        return LogisticRegression() if self.estimator is None else self.estimator

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "checks_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        wrapped = get_tags(self._base_estimator()).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = wrapped.sparse, wrapped.allow_nan
        return tags
