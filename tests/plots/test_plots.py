"""The pictures show the fit's own numbers, under the user's names."""

import pathlib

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

RELEASED = pathlib.Path(__file__).parents[1] / "released"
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


@pytest.fixture(scope="module")
def verified_fit(fit, sim):
    return fit.update(dict(enumerate(sim.true[:60])))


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
    assert image.get_array()[0, 1] == pytest.approx(fit.idata["posterior"]["pi"][..., 2, 0].mean())


def test_noise_intervals_are_those_of_the_summary(fit, sim):
    (ax,) = plots.noise(fit).axes
    drawn = np.array(ax.collections[0].get_segments())
    summary = fit.summary(var_names=["noise_rate", "contamination"])
    np.testing.assert_allclose(drawn[..., 0], summary[["lower", "upper"]], rtol=1e-5)
    assert drawn[:, 0, 1].tolist() == [0, 1, 2, 3]
    disagreement = np.mean(sim.scores.argmax(axis=1) != sim.labels)
    assert marked(ax, "x").get_xdata()[0] == pytest.approx(disagreement, abs=0.02)


def test_comparison_shows_the_table(awkward_fit):
    table = awkward_fit.compare()
    figure = plots.comparison(table)
    assert {"<i>$good^$", "_weak"} <= drawn_text(figure)
    np.testing.assert_allclose(marked(figure.axes[0], "x").get_xdata(), table["naive"])
    np.testing.assert_allclose(marked(figure.axes[1], "o").get_xdata(), table["difference"])
    ends = np.array(figure.axes[0].collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, table[["lower", "upper"]])


def test_only_a_class_conditional_interval_is_called_so(fit):
    sharp = bd.load(RELEASED / "0b58224" / "class-conditional.nc")
    for draw in (plots.noise, plots.summary, plots.pi):
        assert "class-conditional" in " ".join(drawn_text(draw(sharp)))
        assert "class-conditional" not in " ".join(drawn_text(draw(fit)))


@pytest.mark.parametrize(
    "name",
    ["fit", "verified_fit", "two-classes-format-1"]
    + [
        f"{release}/{kind}"
        for release in ("67c9b42", "0b58224")
        for kind in ("unverified", "verified")
    ],
)
def test_model_checks_draw_the_class_conditional_model(name, request):
    fit = request.getfixturevalue(name) if "fit" in name else bd.load(RELEASED / f"{name}.nc")
    posterior = fit.posterior_under("class-conditional")
    before, after = (line.get_xdata() for line in plots.prior_posterior(fit).axes[0].lines)
    np.testing.assert_allclose(after[1:], np.sort(posterior["noise_rate"], axis=None))
    # The truth model's prior would reach beyond the bound on κ.
    assert after.std() < before.std()
    assert before.max() <= fit.point_estimate["kappa_upper"].max()
    cloud = marked(plots.recoverable_region(fit).axes[0], ".").get_xydata()
    # The first label's share of wrong rows runs rightwards in a square, and down a triangle.
    wrong = cloud[:, 0] if len(fit.classes) == 2 else 1 - cloud[:, 1] / np.sqrt(0.75)
    np.testing.assert_allclose(wrong, 1 - fit.draws.pi[:, 0, 0], atol=1e-5)
    assert len(plots.ladders(fit).axes) == len(fit.classes)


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
    # The width may be that of a mean grade.
    assert not any(text.endswith("%") for text in drawn_text(ax.figure))


def test_a_hundred_classes_keep_their_names_apart():
    names, shares = [f"class {n}" for n in range(100)], np.eye(100)
    figure = heat_map._paired(shares, shares, shares, [names, names])
    figure.canvas.draw()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 100
    assert boxes[0].y0 - boxes[1].y0 > 0.95 * boxes[0].height

    among = pd.Index(names)
    shown, of_all = style.choose(None, among, np.arange(100), 12, "worst")
    assert shown.tolist() == list(range(99, 87, -1))
    assert "the 12 worst, of 100" in of_all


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
