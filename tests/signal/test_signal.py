"""Signal fractions against known truth. A quick scorer keeps the replicates cheap."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from every_result import assert_saves_plots_and_reports
from scipy import sparse, stats
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import bayes_decontam as bd
from bayes_decontam.signal.excess import bound_excess
from bayes_decontam.signal.ranks import Histogram
from bayes_decontam.signal.template_fit import fit_templates

pytestmark = pytest.mark.filterwarnings("error")


def samples(fraction, seed=0, n=1000, shift=4.0):
    rng = np.random.default_rng(seed)
    on, off, signal = rng.normal(size=(3, n, 2))
    on[: rng.binomial(n, fraction), 0] += shift
    signal[:, 0] += shift
    return on, off, signal


def fit(on, off, signal=None, **options):
    return bd.signal_fraction(
        on, off, signal, **{"estimator": GaussianNB(), "random_seed": 0} | options
    )


def holds(found, fraction, level=0.999):
    return found.lower_limit(level) <= fraction <= found.upper_limit(level)


def most_misses(replicates, rate):
    return stats.binom.isf(0.002, replicates, rate)


@pytest.fixture(scope="module")
def measured():
    return fit(*samples(0.2))


def test_default_scorer_measures_a_signal():
    found = bd.signal_fraction(*samples(0.2, n=300), random_seed=0, progressbar=False)
    assert holds(found, 0.2)
    assert found.check().ok
    assert found.significance > 5
    table = found.summary(var_names=["fraction", "count"])
    assert table.loc["count", "mean"] == pytest.approx(300 * table.loc["fraction", "mean"])
    assert set(table["reading"]) == {"measurement"}
    assert "90% interval" in str(found)


@pytest.mark.parametrize("fraction", [0, 0.1])
def test_limits_hold_as_often_as_they_say(fraction):
    fits = [fit(*samples(fraction, seed, n=400, shift=2.5)) for seed in range(20)]
    assert sum(each.lower_limit(0.9) > fraction for each in fits) <= most_misses(20, 0.1)
    assert sum(each.upper_limit(0.9) < fraction for each in fits) <= most_misses(20, 0.1)
    assert np.mean([each.upper_limit(0.9) - each.lower_limit(0.9) for each in fits]) < 0.07


def test_no_signal_is_not_claimed_and_never_reads_large():
    fits = [fit(*samples(0, seed, n=400)[:2]) for seed in range(30)]
    assert sum(each.lower_limit() > 0 for each in fits) <= most_misses(30, 0.05)
    # The halves of two samples of 400 compare to within 0.1, once cross-fitting is allowed for.
    # A normal estimate of zero that is cut off at zero then averages 0.1 / √π.
    means = [each.summary().loc["fraction", "mean"] for each in fits]
    assert np.mean(means) < 0.1 / np.sqrt(np.pi)
    assert max(means) < 3 * 0.1
    assert all((each.lower_limit() > 0) == (each.p_value < 0.05) for each in fits)


def test_without_a_signal_sample_there_is_only_a_lower_limit(tmp_path):
    found = fit(*samples(0.2)[:2])
    assert 0.12 < found.lower_limit() < 0.2
    assert found.summary(var_names=["count", "fraction"])["upper"].tolist() == [1000, 1]
    report = assert_saves_plots_and_reports(found, tmp_path)
    assert "upper_limit" not in pd.read_csv(report / "limits.csv")
    assert "needs a sample of the signal" in str(found)
    with pytest.raises(bd.InputError, match="needs a sample of the signal"):
        found.upper_limit()


def test_luck_in_a_low_rung_does_not_read_as_a_large_fraction():
    # On lacks 20 of its 3,000 events in the only rung that the score sets apart.
    counts = np.array([[30, 1460, 1510], [50, 1450, 1500]])
    on, off = (Histogram(each / 3000, np.full(3, 1 / 3000)) for each in counts)
    limits = bound_excess(on, off, np.array([-1.0, 0, 0]), blended=False)
    assert limits.significance > 0
    assert np.median(limits.quantiles) < 0.05


def test_a_significance_near_zero_does_not_read_as_a_large_fraction():
    off = Histogram(np.array([0.5, 0.5]), np.full(2, 1 / 3000))
    # The allowance for a blend takes one of these small excesses to just above 0σ.
    for excess in np.arange(20, 40) / 3000:
        on = off._replace(share=off.share + np.array([-excess, excess]))
        assert bound_excess(on, off, np.array([0, 1.0]), blended=True).quantiles.mean() < 0.1


def test_a_modest_excess_is_kept():
    fits = [fit(*samples(0.04, seed)[:2]) for seed in range(5)]
    assert all(each.check().ok for each in fits)
    assert sum(0 < each.lower_limit() < 0.06 for each in fits) >= 4


def test_template_fit_agrees_with_a_general_optimiser():
    counts = np.array([[300, 150, 60, 25], [420, 150, 40, 6], [10, 40, 90, 160]], dtype=float)
    limits, _ = fit_templates(*(Histogram(c / c.sum(), np.full(4, 1 / c.sum())) for c in counts))

    def deviance(fraction):
        def loss(logits):
            off, signal = (np.exp(x) / np.exp(x).sum() for x in logits.reshape(2, 4))
            return -2 * np.sum(
                counts * np.log([(1 - fraction) * off + fraction * signal, off, signal])
            )

        return minimize(loss, np.log(counts[1:]).ravel()).fun

    grid = np.linspace(0, 0.25, 26)
    curve = np.array([deviance(fraction) for fraction in grid])
    assert limits.significance == pytest.approx(np.sqrt(curve[0] - curve.min()), abs=0.02)
    assert limits.quantiles[800] == pytest.approx(
        np.average(grid, weights=np.exp((curve.min() - curve) / 2)), abs=0.002
    )


def test_a_signal_like_the_background_is_marked_as_the_prior():
    with pytest.warns(bd.DecontaminationWarning, match="flat prior"):
        found = fit(*samples(0, shift=0))
    assert set(found.summary()["reading"]) == {"mostly the prior"}
    assert "mostly the prior" in str(found)
    assert "mostly the prior" in found._repr_html_()
    assert "mostly the prior" in found.plot().get_suptitle()
    plt.close("all")
    with pytest.warns(bd.DecontaminationWarning, match="flat prior"):
        found.spectrum(np.ones(1000), np.ones(1000))


def test_a_wrong_signal_sample_fails_a_check():
    on, off, _ = samples(0.4, shift=1.5, n=2000)
    with pytest.warns(bd.DecontaminationWarning, match="not a mixture"):
        fit(on, off, samples(0, 1, shift=5)[2])


def test_a_time_stamp_is_named():
    on, off, _ = (
        pd.DataFrame(each).assign(time=np.arange(1000) + 1000 * k)
        for k, each in enumerate(samples(0))
    )
    with pytest.warns(bd.DecontaminationWarning, match="'time'"):
        fit(on.rename(columns=str), off.rename(columns=str))


def drifting(fraction, conditions):
    on, off, signal = samples(0, n=2000, shift=7)
    on[:, 0] += np.where(np.random.default_rng(1).random(2000) < fraction, 7, 2 * conditions["on"])
    off[:, 0] += 2 * conditions["off"]
    return on, off, signal


RUNS = {"on": (np.arange(2000) < 1600) * 1, "off": (np.arange(2000) < 400) * 1}
ANGLES = dict(
    zip(("on", "off"), np.random.default_rng(2).normal([[0.3], [0]], 0.5, (2, 2000)), strict=True)
)


@pytest.mark.parametrize("by", [RUNS, ANGLES], ids=["runs", "continuous"])
def test_drift_is_not_signal_once_named(by):
    on, off, _ = drifting(0, by)
    assert fit(on, off).significance > 5
    assert fit(on, off, by=by).significance < 3
    on, off, signal = drifting(0.39, by)
    assert holds(fit(on, off, signal, by=by), 0.39)
    found = fit(on, off, by=by)
    assert 0.3 < found.lower_limit(0.999) <= 0.39
    background = found.spectrum(on[:, 0], off[:, 0], bins=[-9, 1, 4], ci_prob=0.99)
    assert (background["lower"] < 0).all()
    assert (background["upper"] > 0).all()


def test_slices_may_differ_in_their_fractions():
    on, off, signal = drifting(np.where(RUNS["on"], 0.1, 0.8), RUNS)
    assert holds(fit(on, off, signal, by=RUNS), 0.8 * 0.1 + 0.2 * 0.8)


def test_on_events_with_nothing_to_compare_are_left_out_by_name():
    by = {"on": ["a"] * 700 + ["b"] * 200 + [None] * 100, "off": ["a"] * 900 + [None] * 100}
    with pytest.warns(bd.DecontaminationWarning, match=r"20.0% .* \('b'\)"):
        assert fit(*samples(0), by=by).n_events == 800


def test_weights_reshape_a_sample_whatever_their_scale():
    on, off, signal = samples(0.1, n=2000)
    wide = 1.5 * off
    weights = np.exp((wide**2).sum(axis=1) * (1.5**-2 - 1) / 2)
    first, second = (fit(on, wide, sample_weight={"off": k * weights}) for k in (1, 1e-7))
    assert 0.05 < first.lower_limit() < 0.1
    assert first.lower_limit() == pytest.approx(second.lower_limit())
    assert holds(fit(on, wide, signal, sample_weight={"off": weights}), 0.1)


def test_uneven_weights_widen_the_interval(measured):
    weights = np.where(np.arange(1000) % 4, 1e-6, 1)
    found = fit(*samples(0.2), sample_weight={"on": weights})
    ratio = found.summary().loc["fraction", "sd"] / measured.summary().loc["fraction", "sd"]
    assert ratio == pytest.approx(2, rel=0.15)


def test_copies_do_not_narrow_the_interval(measured):
    found = fit(*(np.repeat(each, 4, axis=0) for each in samples(0.2)))
    assert found.summary().loc["fraction", "sd"] > 0.85 * measured.summary().loc["fraction", "sd"]


def histograms(n, fraction, seed=0):
    centres = np.linspace(0.05, 3.95, 40)
    background, peak = stats.expon.pdf(centres), stats.norm.pdf(centres, 2, 0.1)
    background, peak = background / background.sum(), peak / peak.sum()
    shares = {
        "on": (1 - fraction) * background + fraction * peak,
        "off": background,
        "signal": peak,
    }
    rng = np.random.default_rng(seed)
    return centres, {name: rng.multinomial(n, share) for name, share in shares.items()}


def test_a_histogram_gives_what_its_rows_give():
    centres, counts = histograms(2000, 0.1)
    binned = fit(centres, centres, centres, frequencies=counts)
    expanded = fit(*(np.repeat(centres, each) for each in counts.values()))
    assert binned.n_events == 2000
    assert holds(binned, 0.1)
    assert binned.lower_limit() == pytest.approx(expanded.lower_limit(), abs=0.005)
    assert binned.upper_limit() == pytest.approx(expanded.upper_limit(), abs=0.005)


def test_a_faint_peak_in_a_vast_histogram_is_found():
    centres, counts = histograms(10**10, 1e-4)
    found = fit(centres, centres, centres, frequencies=counts)
    assert holds(found, 1e-4)
    assert found.upper_limit() < 1.2e-4
    del counts["signal"]
    blind = fit(centres, centres, frequencies=counts)
    assert 0.3e-4 < blind.lower_limit() < 1e-4
    table = blind.spectrum(centres, centres)
    assert table["on"].sum() == pytest.approx(10**10)
    assert table.loc[table["signal"].idxmax(), "left"] == pytest.approx(1.9, abs=0.11)


def test_two_bins_are_a_counting_experiment():
    counts = {"on": [900, 100], "off": [980, 20], "signal": [0, 1000]}
    found = fit([0, 1], [0, 1], [0, 1], frequencies=counts)
    assert found.summary().loc["fraction", "mean"] == pytest.approx(1 - 900 / 980, abs=0.005)


def test_spectrum_finds_the_signal_in_a_feature_that_was_not_fitted(measured):
    on, _, _ = samples(0.2)
    rng = np.random.default_rng(1)
    is_signal = np.arange(1000) < np.flatnonzero(on[:, 0] != samples(0.2, shift=0)[0][:, 0]).size
    hits = np.where(is_signal, rng.integers(6, 9, 1000), rng.integers(0, 10, 1000))
    table = measured.spectrum(hits, rng.integers(0, 10, 1000), ci_prob=0.99)
    assert table["left"].tolist() == [k - 0.5 for k in range(10)]
    truth = np.bincount(hits[is_signal], minlength=10)
    assert ((table["lower"] <= truth) & (truth <= table["upper"])).sum() >= 9
    assert table["signal"].sum() == pytest.approx(
        measured.idata["posterior"]["count"].mean().item(), abs=2
    )


def test_columns_name_the_options_and_pandas_aligns():
    on, off, _ = samples(0.2)
    rng = np.random.default_rng(3)
    weights, runs = rng.uniform(1, 2, 1000), rng.integers(2, size=1000)
    frames = [pd.DataFrame(each, columns=["a", "b"]).assign(run=runs) for each in (on, off)]
    named = fit(frames[0], frames[1].assign(w=weights), by="run", sample_weight="w")
    shuffled = pd.Series(weights).sample(frac=1, random_state=0)
    aligned = fit(*frames, by="run", sample_weight={"off": shuffled})
    plain = fit(on, off, by={"on": runs, "off": runs}, sample_weight={"off": weights})
    assert named.lower_limit() == aligned.lower_limit() == pytest.approx(plain.lower_limit())


def test_sparse_features_work():
    found = fit(*map(sparse.csr_array, samples(0.2)), estimator=LogisticRegression())
    assert holds(found, 0.2)


@pytest.mark.parametrize("n", [1, 8])
@pytest.mark.parametrize("n_samples", [2, 3])
def test_a_handful_of_events_gives_a_doubted_answer(n, n_samples):
    with pytest.warns(bd.DecontaminationWarning):
        found = fit(*samples(0, n=n)[:n_samples])
    assert not found.check()["sample_sizes"].ok
    assert found.lower_limit() == 0


def test_a_saved_result_does_all_that_a_fresh_one_does(measured, tmp_path):
    report = assert_saves_plots_and_reports(measured, tmp_path)
    written = pd.read_csv(report / "evidence.csv")["significance"].item()
    assert written == pytest.approx(measured.significance, rel=1e-5)
    loaded = bd.load(tmp_path / "result.nc")
    assert loaded.upper_limit(0.99) == measured.upper_limit(0.99)
    on, off, _ = (each[:, 1] for each in samples(0.2))
    pd.testing.assert_frame_equal(loaded.spectrum(on, off), measured.spectrum(on, off))


def with_one(value):
    return [1] * 7 + [value] + [1] * 992


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": {"off": with_one(-1)}}, r"sample_weight of 'off' is negative.*\(7\)"),
        ({"sample_weight": {"on": with_one(np.inf)}}, "sample_weight of 'on' is infinite"),
        ({"sample_weight": {"on": with_one(None)}}, "is missing"),
        ({"sample_weight": {"on": with_one("heavy")}}, "not a number"),
        ({"sample_weight": {"on": np.zeros(1000)}}, "No row of 'on' counts"),
        ({"sample_weight": {"on": [1, 2]}}, "have 2 rows"),
        ({"sample_weight": np.ones(1000)}, "which sample"),
        ({"sample_weight": {"signal": np.ones(1000)}}, "the samples are 'on', 'off'"),
        ({"frequencies": {"on": with_one(1.5)}}, "holds fractions"),
        ({"frequencies": {"on": with_one(1e300)}}, "limit"),
        ({"by": "run"}, "which no sample has"),
        ({"by": {"on": np.ones(1000)}}, "no values for 'off'"),
        ({"by": {"on": ["a"] * 1000, "off": ["b"] * 1000}}, "No value of by occurs in both"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(bd.InputError, match=message):
        fit(*samples(0)[:2], **options)


def test_bad_questions_are_refused(measured):
    with pytest.raises(bd.InputError, match="between 0 and 1"):
        measured.upper_limit(95)
    with pytest.raises(bd.InputError, match="rising edges"):
        measured.spectrum(np.ones(1000), np.ones(1000), bins=[2, 1])
