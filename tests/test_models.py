"""Every file in the catalogue runs as a user would run it, converges, and recovers its truth."""

import ast
import json
import runpy
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

import bayes_decontam as bd
from bayes_decontam.sampling.diagnostics import convergence_verdict
from bayes_decontam.sampling.quantities import flat

MODELS = sorted((Path(__file__).parent.parent / "models").glob("*.py"))


def assert_recovers(result, name, truth, *, most_sd):
    """A calibrated posterior fails once in 200 runs; one near to its prior is too wide to pass."""
    idata = getattr(result, "idata", result)
    assert convergence_verdict(idata, [name]).ok
    draws = flat(idata["posterior"][name])
    sd = draws.std(axis=0)
    most_z = norm.isf(0.005 / 2 / sd.size)
    np.testing.assert_array_less(np.abs(draws.mean(axis=0) - truth), most_z * sd + 1e-9)
    np.testing.assert_array_less(sd, most_sd)


def in_order_of(idata, name, actual, axis):
    """The truth, with its classes in the order that the model happened to name them."""
    mean = flat(idata["posterior"][name]).mean(axis=0)
    orders = (np.take(actual, order, axis) for order in permutations(range(actual.shape[axis])))
    return min(orders, key=lambda ordered: np.abs(ordered - mean).sum())


def common_background(fit, file):
    for name in "background", "gamma":
        prior_sd = flat(fit.idata["prior"][name]).std(axis=0).mean()
        assert_recovers(fit, name, file[name.upper()], most_sd=prior_sd / 2)


def crowds(idata, file):
    assert_recovers(idata, "accuracy", file["ACCURACIES"], most_sd=0.05)


def demixing(idata, file):
    assert_recovers(idata, "pi", in_order_of(idata, "pi", file["PI"], 1), most_sd=0.04)


def hierarchical(fits, file):
    for name, (_, contamination) in file["SITES"].items():
        assert_recovers(fits[name], "contamination", contamination, most_sd=0.06)
        assert not any("::" in key for key in fits[name].idata["posterior"].variables)
    large, small = (fit.idata["posterior"] for fit in fits.values())
    assert large["spread"].equals(small["spread"])
    assert large.sizes["rung"] > small.sizes["rung"]


def label_noise(fit, file):
    assert_recovers(fit, "pi", bd.simulate(random_seed=1).pi, most_sd=0.04)


def logistic_regression(idata, file):
    lower, upper = np.quantile(idata["posterior"]["slope"], [0.05, 0.95])
    assert 1.5 < lower < 3 < upper < 6
    assert_recovers(idata, "flip", 0.25, most_sd=0.03)


def neutron_gamma(fit, file):
    assert_recovers(fit, "neutron_fraction", [0.04, 0.7], most_sd=0.04)


def own_prior(fit, file):
    assert_recovers(fit, "kappa", bd.simulate(n_classes=2, random_seed=2).kappa, most_sd=0.05)


def partial_labels(idata, file):
    # A set holds a row's class, and a companion of that class.
    chance = np.array(file["COMPANIONS"])
    sets = flat(idata["posterior"]["pi"]).mean(axis=0) > 1e-6
    joint = sets * (sets @ chance.T) * bd.simulate(random_seed=0).prevalence
    assert_recovers(idata, "pi", joint / joint.sum(axis=1, keepdims=True), most_sd=0.04)


def positive_unlabelled(fit, file):
    assert_recovers(fit, "class_prior", 0.3, most_sd=0.04)


def topics(idata, file):
    theta = (file["SHARES"] / file["SHARES"].sum(axis=0)).T
    assert_recovers(idata, "theta", in_order_of(idata, "theta", theta, 0), most_sd=0.05)


def truth(idata, file):
    given, _, true = file["simulated"]()
    assert_recovers(idata, "noise_rate", np.mean(given != true), most_sd=0.025)
    short, _, long = flat(idata["posterior"]["length_effect"]).T
    assert np.mean(long < short) > 0.99


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_model_recovers_its_truth(path, capsys):
    check, file = globals()[path.stem], runpy.run_path(str(path))
    check(file["main"](), file)
    assert capsys.readouterr().out.strip()


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_model_binds_no_new_internal_path(path):
    """What the catalogue imports must be kept for ever, so it is public or kept already."""
    kept = {f"bayes_decontam.{name}" for name in bd.__all__}
    for record in Path(__file__).parent.glob("released/*/surface.json"):
        kept.update(json.loads(record.read_text("utf-8"))["paths"])
    imported = {
        f"{node.module}.{alias.name}"
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("bayes_decontam")
        for alias in node.names
    }
    assert imported <= kept
