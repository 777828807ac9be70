"""The pictures show the fit's own numbers, under the user's names."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path
from matplotlib.text import Text

import bayes_decontam as bd
from bayes_decontam import plots
from bayes_decontam.algebra import is_recoverable
from bayes_decontam.plots import heat_map, region, style
from bayes_decontam.plots.style import as_labels

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")

PICTURES = {
    "pi": lambda fit, sim: plots.pi(fit),
    "noise": lambda fit, sim: plots.noise(fit),
    "risks": lambda fit, sim: plots.risks(fit.evaluate()),
    "one classifier's risks": lambda fit, sim: plots.risks(fit.evaluate("_weak")),
    "ladders": lambda fit, sim: plots.ladders(fit),
    "prior_posterior": lambda fit, sim: plots.prior_posterior(fit),
    "recoverable_region": lambda fit, sim: plots.recoverable_region(fit),
    "clean": lambda fit, sim: plots.clean_distribution(fit.clean_distribution(sim.features[:, 0])),
}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def drawn_text(figure):
    figure.canvas.draw()  # Raises on a name that is taken for mathematics.
    return {text.get_text().replace(r"\$", "$") for text in figure.findobj(Text)}


def marked(ax, marker):
    (line,) = (line for line in ax.lines if line.get_marker() == marker)
    return line


@pytest.mark.parametrize("name", PICTURES)
def test_class_names_stay_text(awkward_fit, sim, name):
    assert set(awkward_fit.classes) <= drawn_text(PICTURES[name](awkward_fit, sim))


def test_heat_map_has_labels_down_and_true_classes_across(fit):
    (image,) = plots.pi(fit, noise="class-conditional").axes[0].images
    np.testing.assert_allclose(image.get_array(), fit.draws.pi.mean(axis=0))
    (image,) = plots.pi(fit, classes=[2, 0]).axes[0].images
    assert image.get_array()[0, 1] == pytest.approx(fit.idata["hard_cases"]["pi"][..., 2, 0].mean())


def test_noise_intervals_are_those_of_the_summary(fit, sim):
    (ax,) = plots.noise(fit).axes
    lines = [line for line in ax.lines if line.get_marker() != "x"]
    drawn = np.reshape([line.get_xdata() for line in lines], (2, 4, 2))
    summary = fit.summary(var_names=["noise_rate", "contamination"])
    np.testing.assert_allclose(drawn[1], summary[["lower", "upper"]], atol=1e-3)
    np.testing.assert_allclose(drawn[0], summary.filter(like="hard_cases"), atol=1e-3)
    assert [round(line.get_ydata()[0]) for line in lines] == [0, 1, 2, 3] * 2
    disagreement = np.mean(sim.scores.argmax(axis=1) != sim.labels)
    assert marked(ax, "x").get_xdata()[0] == pytest.approx(disagreement, abs=0.02)


def test_comparison_shows_the_table(awkward_fit):
    table = awkward_fit.compare()
    figure = plots.comparison(table)
    assert {"<i>$good^$", "_weak"} <= drawn_text(figure)
    np.testing.assert_allclose(marked(figure.axes[0], "x").get_xdata(), table["naive"])
    np.testing.assert_allclose(marked(figure.axes[1], "o").get_xdata(), table["difference"])


def test_most_rungs_lie_in_their_predictive_band(fit):
    inside = []
    for ax in plots.ladders(fit).axes:
        (band,) = ax.collections[0].get_paths()
        for rung, share in marked(ax, "o").get_xydata():
            ends = band.vertices[band.vertices[:, 0] == rung, 1]
            inside.append(ends.min() <= share <= ends.max())
    assert np.mean(inside) > 0.75


@pytest.mark.parametrize("label", range(3))
def test_shaded_region_is_where_pi_is_recoverable(label):
    pi = np.array([[0.7, 0.2, 0.1], [0.15, 0.7, 0.15], [0.1, 0.15, 0.75]])
    rows = np.random.default_rng(0).dirichlet(np.ones(3), 500)
    trials = np.where(np.arange(3)[:, None] == label, rows[:, None], pi)
    shaded = Path(region._recoverable_polygon(pi, label)[:, :2]).contains_points(rows[:, :2])
    assert 0 < shaded.sum() < 500
    np.testing.assert_array_equal(shaded, is_recoverable(trials))


def test_two_classes_with_a_pure_label():
    sim = bd.simulate(2, pi=[[1, 0], [0.2, 0.8]], random_seed=0)
    fit = bd.decontaminate(sim.labels, scores=sim.scores, pure=0, draws=150, random_seed=0)
    for draw in (plots.pi, plots.noise, plots.prior_posterior):
        assert {"0", "1"} <= drawn_text(draw(fit))
    cloud = marked(plots.recoverable_region(fit).axes[0], ".").get_xydata()
    np.testing.assert_allclose(cloud.mean(axis=0), [0, 0.2], atol=0.06)


def test_audit_marks_the_plan_on_its_forecast(fit):
    plan = fit.plan_audit(150)
    (ax,) = plots.audit(plan).axes
    assert marked(ax, "D").get_xydata().tolist() == [[150, plan.expected_width]]


def test_a_hundred_classes_keep_their_names_apart():
    names, shares = [f"class {n}" for n in range(100)], np.eye(100)
    figure = heat_map._paired(shares, shares, shares, [names, names])
    figure.canvas.draw()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 100
    assert boxes[0].y0 - boxes[1].y0 > 0.95 * boxes[0].height

    among = pd.Index(names)
    shown = style.choose(None, among, np.arange(100), 12)
    assert shown.tolist() == list(range(99, 87, -1))
    assert "the 12 worst, of 100" in style.of_all(shown, among, None, "worst")


def test_wrong_arguments_are_refused(fit, sim):
    for draw in (plots.risks, plots.comparison, plots.clean_distribution, plots.audit):
        with pytest.raises(bd.InputError, match=r"Pass the result of fit\."):
            draw(fit)
    with pytest.raises(bd.InputError, match="'cat' in classes is not a class"):
        plots.noise(fit, classes=["cat"])
    several = fit.clean_distribution(pd.DataFrame(sim.features[:, :2], columns=["a", "b"]))
    with pytest.raises(bd.InputError, match="one of 'a', 'b'"):
        plots.clean_distribution(several)
    assert "b within each class" in drawn_text(plots.clean_distribution(several, feature="b"))


def test_long_names_that_differ_only_in_the_middle_get_different_labels():
    names = [f"a very long shared start, {part}, and a long shared end" for part in ("elm", "oak")]
    first, second, twin = as_labels([*names, names[1]])
    assert "elm" in first
    assert "oak" in second
    assert second != twin
