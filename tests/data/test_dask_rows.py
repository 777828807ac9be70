"""A fit from Dask collections does the whole job, with the answers of one process."""

from dataclasses import replace

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayes_decontam as bd
from bayes_decontam._base.grouping import group
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.data import sample
from bayes_decontam.data.dask_rows import redrawn
from bayes_decontam.data.preparation import prepare
from bayes_decontam.data.verified import with_verified
from bayes_decontam.report.suspects import likeliest_wrong
from bayes_decontam.truth import by_partition, sampling_error
from bayes_decontam.truth.classes import TrueClasses

NAMES = ["ant", "bee", "cat"]
QUICK = {"draws": 100, "random_seed": 0}
pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")


@pytest.fixture(scope="module", autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture
def few_lines(monkeypatch):
    def hold(n_lines):
        monkeypatch.setattr(sample, "MOST_LINES", n_lines)
        monkeypatch.setattr(sample, "FEWEST_LINES", n_lines)
        monkeypatch.setattr(sampling_error, "_MOST_REPLICATES", 12)

    return hold


@pytest.fixture(scope="module")
def table(sim):
    """Sorted by label, so that no partition is like the whole, and with blanks everywhere."""
    names = np.array(NAMES)
    others = {
        k: names[bd.plant_flips(sim.true, 0.2, random_seed=n)] for n, k in enumerate("pquv", 1)
    }
    frame = pd.DataFrame(sim.scores, columns=NAMES).assign(
        label=names[sim.labels], true=names[sim.true], site=np.arange(len(sim.true)) % 2, **others
    )
    frame = frame.sort_values("label", kind="stable", ignore_index=True)
    frame.loc[::50, "label"] = frame.loc[::7, "u"] = frame.loc[2900:, "site"] = None
    return frame.set_axis(10 * frame.index + 5)


def everything(frame):
    others = {"by": frame["site"], "votes": frame[["u", "v"]], "predictions": {"p": frame["p"]}}
    return {"labels": frame["label"], "scores": frame[NAMES], **others}


def refitted(fit, data, **sampling):
    """The fit of other data with the same counts, without sampling the first stage again."""
    truth = TrueClasses(data, fit._truth.first, fit.assumptions, replace(fit.sampling, **sampling))
    return fit._finished(truth, fit._first_stage, [])


def restarting(frame):
    return dd.from_pandas(frame, npartitions=3).reset_index(drop=True)


@pytest.fixture(scope="module")
def lazy(table):
    return dd.from_pandas(table, npartitions=4)


@pytest.fixture(scope="module")
def plain(table):
    return bd.decontaminate(**everything(table), **QUICK)


@pytest.fixture(scope="module")
def whole(lazy):
    """Its sample holds every row."""
    return bd.decontaminate(**everything(lazy), **QUICK)


def test_rows_that_fit_in_the_sample_get_the_very_same_answers(table, lazy, plain, whole):
    pd.testing.assert_frame_equal(whole.summary(), plain.summary())
    assert set(whole.verdicts) == set(plain.verdicts)
    issues = whole.label_issues()
    assert issues.npartitions == lazy.npartitions
    pd.testing.assert_frame_equal(issues.compute(), plain.label_issues(), atol=1e-5)
    pd.testing.assert_series_equal(whole.corrected_labels().compute(), plain.corrected_labels())
    assert whole.plan_audit(50).rows.equals(plain.plan_audit(50).rows)
    new = whole.compare({"q": lazy["q"], "own": lazy[NAMES].to_dask_array()})
    pd.testing.assert_frame_equal(new, plain.compare({"q": table["q"], "own": table[NAMES]}))


def test_class_conditional_answers_by_row_are_those_of_one_process(table, lazy, few_lines):
    plain = bd.decontaminate(**everything(table), noise="class-conditional", **QUICK)
    expected = plain.label_issues()
    found = refitted(plain, prepare(**everything(lazy))).label_issues().compute()
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)
    few_lines(1000)
    found = refitted(plain, prepare(**everything(lazy))).label_issues().compute()
    assert (found["p_wrong"] - expected["p_wrong"]).abs().mean() < 0.02
    assert (found["likeliest"] == expected["likeliest"]).mean() > 0.98


def test_verified_rows_are_learnt_from_and_certain(table, plain, whole):
    verified = table["true"][plain.plan_audit(100).rows]
    found = whole.update(dd.from_pandas(verified, npartitions=2)).label_probabilities().compute()
    pd.testing.assert_frame_equal(found, plain.update(verified).label_probabilities(), atol=1e-5)
    assert (found.loc[verified.index].max(axis=1) == 1).all()


def test_a_partition_is_worked_through_in_steps(plain, whole, monkeypatch):
    monkeypatch.setattr(by_partition, "_SCORES_PER_STEP", 0)
    monkeypatch.setattr(by_partition, "_FEWEST_PEERS", 200)
    found = whole.label_issues().partitions[0].compute()
    assert len(found) > 200
    pd.testing.assert_frame_equal(found, plain.label_issues()[: len(found)], atol=1e-5)


def test_answers_by_row_read_nothing_until_they_are_computed(table, plain):
    read = []
    parts = [table[at : at + 1000] for at in (0, 1000, 2000)]
    frame = dd.from_map(lambda at: read.append(at) or parts[at], range(3), meta=table[:0])
    fit = refitted(plain, prepare(frame["label"], scores=frame[NAMES]))
    read.clear()
    issues = fit.label_issues()
    assert read == []
    assert len(issues.loc[10_015:10_035].compute()) == 3
    assert read == [1]
    parts[1] = parts[1][1:]
    with pytest.raises(InputError, match="held 1,000 rows now holds 999"):
        issues.compute()
    parts[1] = parts[1][1:]
    with pytest.raises(InputError, match="no longer those that were counted"):
        fit.evaluate(frame["q"])


def test_the_sample_is_bounded_exact_by_stratum_and_blind_to_partitions(table, few_lines):
    few_lines(600)
    expected = prepare(table["label"], scores=table[NAMES]).counts
    samples = []
    for n_parts in 1, 20:
        frame = dd.from_pandas(table, npartitions=n_parts)
        rows = prepare(frame["label"], scores=frame[NAMES]).rows
        samples.append(rows.index.names)
        counts = np.zeros(expected.shape)
        np.add.at(counts, (rows.ladder, rows.rung, rows.given), rows.sizes)
        np.testing.assert_allclose(counts, expected)
    assert samples[0].equals(samples[1])
    assert 500 < len(rows.given) < 1000


def test_too_many_strata_are_merged_and_keep_their_sizes(table, lazy, plain, few_lines):
    few_lines(200)
    rows, every = prepare(**everything(lazy)).rows, plain.data.rows
    assert len(rows.given) < 2.2 * 200
    keys = [group([r.slice, r.given, r.ladder == r.given])[0] for r in (rows, every)]
    np.testing.assert_allclose(np.bincount(keys[0], rows.sizes), np.bincount(keys[1]))


def test_a_part_of_the_rows_gives_nearly_the_same_answer_by_row(lazy, plain, few_lines):
    few_lines(1000)
    fit = refitted(plain, prepare(**everything(lazy)))
    assert len(fit.data.rows.given) < 2000
    found, expected = fit.label_issues().compute(), plain.label_issues()
    # The truth model's prior is wide, so its mean moves with the seed too.
    reseeded = refitted(plain, plain.data, seed=1).label_issues()
    errors = [(each["p_wrong"] - expected["p_wrong"]).abs().mean() for each in (found, reseeded)]
    assert errors[0] < 0.02 + errors[1]
    assert found["p_wrong"].mean() == pytest.approx(expected["p_wrong"].mean(), abs=0.01)
    assert (found["likeliest"] == expected["likeliest"]).mean() > 0.98
    with pytest.raises(InputError, match="audit takes more than"):
        fit.plan_audit(1000)


def test_intervals_hold_the_error_of_the_sample(fit, few_lines):
    """Forty copies of each row, and one draw of the noise, leave little error but the sample's."""
    rows, rng = fit.data.rows, np.random.default_rng(0)
    predicted = np.where(rng.random(len(rows.given)) < 0.7, rows.ladder, rng.integers(3, size=3000))
    rows = replace(rows, predictions={"p": predicted}, frequency=np.full(len(predicted), 40.0))
    data = replace(fit.data, rows=rows, counts=40 * fit.data.counts)
    posterior = fit.posterior_under("class-conditional").isel(draw=np.zeros(24, int))
    assumptions = replace(fit.assumptions, noise="class-conditional")

    def accuracy(rows):
        truth = TrueClasses.of(replace(data, rows=rows), posterior, assumptions, fit.sampling)
        beliefs = sampling_error.sampled_beliefs(truth, 48, rng, truth.classifiers)
        tables = beliefs.tabulate([rows.predictions["p"]], 3, rng)[:, 0]
        return np.trace(tables, axis1=1, axis2=2) / rows.sizes.sum()

    few_lines(150)
    expected, errors = accuracy(rows).mean(), []
    for start in range(0, 8 * 3000, 3000):
        lines, _, coarseness = sample.thinned([sample.Drawn(rows, start + np.arange(3000))], 3000)
        stratum = sample.strata_of(lines, coarseness)
        index = sample.SampleIndex(lines.index.names, None, False, stratum, coarseness, False)
        draws = accuracy(replace(lines, index=index))
        errors.append([(draws.mean() - expected) ** 2, draws.var()])
    error, allowed = np.mean(errors, axis=0)
    # The central 99% of F with 8 and 8 x 11 degrees of freedom.
    assert 0.16 < error / allowed < 3.0


def test_a_verified_row_stands_for_itself_alone(table, lazy, plain, few_lines):
    few_lines(200)
    verified = table["true"][table["label"].notna()][::10]
    unverified, data = prepare(**everything(lazy)), prepare(**everything(lazy), verified=verified)
    assert 0 < verified.index.isin(unverified.rows.index.names).sum() < len(verified)
    rows, at = data.rows, data.rows.index.locate(verified.index)
    assert list(data.classes[rows.verified[at]]) == list(verified)
    assert (rows.sizes[at] == 1).all()
    np.testing.assert_allclose(np.bincount(rows.given, rows.sizes), data.label_counts)
    every = plain.data.rows
    np.testing.assert_allclose(
        rows.scores[at], every.scores[every.index.locate(verified.index)], 1e-5
    )
    with pytest.raises(InputError, match="No labelled row is named 5, 6"):
        prepare(**everything(lazy), verified={5: "ant", 6: "ant"})


@pytest.mark.filterwarnings("ignore:Dask currently has limited support")
def test_an_index_that_restarts_cannot_name_rows_but_positions_can(table, plain):
    frame = restarting(table)
    fit = refitted(plain, prepare(**everything(frame)))
    assert fit.label_issues().compute().index.max() < 1000
    for naming in (lambda: fit.update({1: "ant"}), lambda: fit.plan_audit(10)):
        with pytest.raises(InputError, match=r"restarts in each partition.*to_dask_array"):
            naming()
    fit = refitted(plain, prepare(**everything(frame) | {"labels": frame["label"].to_dask_array()}))
    expected = plain.label_issues().rename(index=table.index.get_loc)
    pd.testing.assert_frame_equal(fit.label_issues().compute(), expected, atol=1e-5)
    assert table.index[fit.plan_audit(10).rows].equals(plain.plan_audit(10).rows)


def test_a_name_that_repeats_outside_the_sample_is_refused(table, few_lines):
    few_lines(200)
    frame = dd.from_pandas(table, npartitions=3)
    held = prepare(frame["label"], scores=frame[NAMES]).rows.index.names
    first, *_, last = table["label"].dropna().index.difference(held)
    frame = dd.from_pandas(table.rename(index={last: first}), npartitions=3, sort=False)
    with pytest.raises(InputError, match="index repeats"):
        prepare(frame["label"], scores=frame[NAMES], verified={first: "ant"})


def test_predictions_in_another_order_are_matched_by_name(table):
    frame = dd.from_pandas(table, npartitions=2)
    fitted = prepare(frame["label"], scores=frame[NAMES])
    shuffled = dd.from_pandas(table["q"].sample(frac=1, random_state=0), npartitions=3, sort=False)
    data, read, _ = redrawn(fitted, shuffled)
    assert len(data.rows.given) == table["label"].count()
    assert list(data.classes[read["classifier"][0]]) == list(table["q"][data.rows.index.names])
    with pytest.raises(InputError, match="predictions to evaluate lacks rows of the scores"):
        redrawn(fitted, dd.from_pandas(table["q"].iloc[2:], npartitions=1))


def test_votes_alone_need_no_scores(table, lazy):
    found, expected = (
        bd.decontaminate(frame["label"], votes={"u": frame["u"], "v": frame["v"]}, **QUICK)
        for frame in (lazy, table)
    )
    pd.testing.assert_frame_equal(found.summary(), expected.summary())
    pd.testing.assert_frame_equal(
        found.label_issues().compute(), expected.label_issues(), atol=1e-5
    )
    long = lazy[["u", "v", "p"]].rename(columns={"u": "row", "v": "annotator", "p": "answer"})
    with pytest.raises(InputError, match="Pivot"):
        prepare(lazy["label"], votes=long)


def test_labels_sampled_unevenly_across_slices_are_balanced(table):
    share = np.where(table["label"] == "ant", 0.8, 0.25)
    uneven = table.assign(run=np.random.default_rng(0).random(len(table)) < share)
    found, expected = (
        prepare(frame["label"], scores=frame[NAMES], by=frame["run"])
        for frame in (dd.from_pandas(uneven, npartitions=3), uneven)
    )
    assert expected.rows.balance is not None
    np.testing.assert_allclose(found.rows.balance, expected.rows.balance)
    assert np.abs(found.counts - expected.counts).max() <= 1
    assert found.design_effect == pytest.approx(expected.design_effect)


def test_a_saved_fit_does_what_its_sample_allows_and_says_why_not_the_rest(
    table, lazy, plain, few_lines, tmp_path
):
    few_lines(600)
    fit = refitted(plain, prepare(**everything(lazy)))
    fit.save(tmp_path / "fit.nc")
    loaded = bd.load(tmp_path / "fit.nc")
    assert loaded.evaluate()["posterior"].equals(fit.evaluate()["posterior"])
    plan = loaded.plan_audit(60)
    assert with_verified(loaded.data, table["true"][plan.rows]).n_verified == 60
    outside = table["label"].dropna().index.difference(fit.data.rows.index.names)[0]
    for task in (
        loaded.label_issues,
        lambda: loaded.evaluate(lazy["q"]),
        lambda: loaded.update({outside: "ant"}),
    ):
        with pytest.raises(InputError, match="needs the Dask collections, and a saved fit"):
            task()


def test_a_report_lists_the_suspects_of_every_partition(plain, whole):
    found, expected = (likeliest_wrong(each, 20, None) for each in (whole, plain))
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)


def test_tasks_that_need_every_row_in_one_process_are_refused(table, lazy, whole, tmp_path):
    for task in (
        lambda: whole.sample_labels(2),
        lambda: whole.clean_weights(0),
        lambda: whole.clean_distribution(table["ant"]),
        lambda: bd.write_report(whole, tmp_path, show=table[["true"]]),
        lambda: bd.demix(lazy["label"], scores=lazy[NAMES], n_classes=3),
    ):
        with pytest.raises(InputError, match="needs every row in one process"):
            task()
    with pytest.raises(InputError, match="limit is 1,000"):
        prepare(lazy["label"], scores=lazy[NAMES], by=lazy["ant"])
    with pytest.raises(InputError, match="limit is 200"):
        prepare(dd.from_array(np.arange(402) % 201))
