import numpy as np
import pandas as pd
import pytest
import xarray as xr
from every_result import assert_saves_plots_and_reports
from scipy import sparse, stats
from scipy.optimize import linear_sum_assignment

from bayes_decontam._base.verdicts import DecontaminationWarning, InputError
from bayes_decontam.demixing.corners import share_dispersion
from bayes_decontam.demixing.pooling import pool
from bayes_decontam.demixing.shares import draw_shares
from bayes_decontam.demixing.topics import topics
from bayes_decontam.demixing.word_counts import read_word_counts

# Each topic has ten anchor words; the other sixty words are shared.
TOPICS = np.hstack(
    [
        np.repeat(np.eye(3), 10, axis=1) * 0.025,
        0.75 * np.random.default_rng(0).dirichlet(np.full(60, 2), size=3),
    ]
)
WORDS = [f"anchor{w // 10}_{w}" if w < 30 else f"shared{w}" for w in range(90)]
FEW = np.array([[0.6, 0.3, 0.1], [0.1, 0.6, 0.3], [0.3, 0.1, 0.6]])
MANY = np.random.default_rng(2).dirichlet(np.full(3, 2), size=150)
WEIGHT = np.append(1e-6 * MANY[:, 0], 1)
FREQUENCY = np.array([0, *np.where(MANY[1:, 0] > 0.5, 3, 1), 1])


def corpus(shares, length):
    return np.random.default_rng(1).multinomial(length, shares @ TOPICS)


def order_of(result):
    found = result.idata["posterior"]["topics"].mean(("chain", "draw")).to_numpy()[:, :90]
    return linear_sum_assignment(np.abs(TOPICS[:, None] - found).sum(axis=2))[1]


@pytest.fixture(scope="module")
def many():
    counts = pd.DataFrame(corpus(MANY, 400), columns=WORDS).assign(unused=0)
    counts.loc[150] = 0
    weights = {"sample_weight": WEIGHT, "frequencies": FREQUENCY}
    return topics(counts, n_topics=3, draws=200, random_seed=0, **weights), MANY


@pytest.fixture(scope="module")
def few():
    counts = sparse.csr_matrix(corpus(FEW, 30_000))
    return topics(counts, n_topics=3, vocabulary=WORDS, draws=200, random_seed=0), FEW


@pytest.mark.parametrize("case", ["many", "few"])
def test_each_chain_recovers_topics_and_shares_in_one_order(case, request):
    result, shares = request.getfixturevalue(case)
    posterior = result.idata["posterior"].to_dataset().isel(topic=order_of(result))
    assert result.check().ok
    assert result.check()["topic_count"].status == "pass"
    np.testing.assert_allclose(posterior["topics"].sum("word"), 1, rtol=1e-4)
    for chain in posterior["topics"].mean("draw").to_numpy():
        assert np.abs(chain[:, :90] - TOPICS).sum(axis=1).max() / 2 < 0.07
    lower, upper = posterior["shares"].quantile([0.05, 0.95], ("chain", "draw"))[:, : len(shares)]
    assert np.mean((lower - 0.005 <= shares) & (shares <= upper + 0.005)) > 0.75
    assert np.mean(upper - lower) < 0.18


@pytest.mark.parametrize("case", ["many", "few"])
def test_anchor_words_are_the_planted_ones(case, request):
    result, _ = request.getfixturevalue(case)
    anchors = result.anchor_words(6)
    for true, found in enumerate(order_of(result)):
        assert [word[:7] for word in anchors.loc[found].index] == [f"anchor{true}"] * 6
        assert anchors.loc[found].index[0] in repr(result)
    assert anchors["lower"].min() > 0.75


def test_tables(few):
    result, _ = few
    top = result.top_words(3)
    assert top.shape == (9, 3)
    assert (top["lower"] < top["probability"]).all()
    assert top["probability"].max() == pytest.approx(TOPICS.max(), abs=0.01)
    assert {"prevalence[0]", "shares[2, 1]"} <= set(result.summary().index)


def test_too_few_documents_to_measure_co_occurrence_are_noted(few, many):
    assert "So few documents" in few[0].check()["coverage"].message
    assert many[0].check()["coverage"].status == "pass"


def bursty_corpus(shares, n_passages, rng):
    """Counts and true shares, where a passage of 20 words leans its own way within its topic."""
    passages = rng.multinomial(n_passages, shares)
    counts = np.zeros((len(shares), 90), dtype=int)
    for topic, words in enumerate(TOPICS):
        subjects = words * rng.gamma(1, size=(8, 90))
        subjects /= subjects.sum(axis=1, keepdims=True)
        for subject, times in zip(
            subjects, rng.multinomial(passages[:, topic], [1 / 8] * 8).T, strict=True
        ):
            counts += rng.multinomial(20 * times, subject)
    return counts, passages / n_passages


def test_shares_hold_when_words_come_together():
    rng = np.random.default_rng(0)
    counts, shares = bursty_corpus(rng.dirichlet(np.ones(3), size=150), 20, rng)
    result = topics(counts, n_topics=3, draws=400, random_seed=0)
    draws = result.idata["posterior"]["shares"].to_numpy()[..., order_of(result)]
    lower, upper = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    # Three standard errors below 90%, for 150 documents of two free shares each.
    assert np.mean((lower <= shares) & (shares <= upper)) > 0.85
    assert np.mean(upper - lower) < 0.25
    assert "too narrow" not in repr(result)


def test_co_occurrence_is_found_only_where_it_is():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(3), size=400)
    independent, together = (
        share_dispersion(pool(sparse.csr_array(counts), 3, rng), rng)
        for counts in (corpus(shares, 400), bursty_corpus(shares, 20, rng)[0])
    )
    # By chance, the strongest axes of 400 documents vary by about sqrt(2 / 400) = 0.07.
    assert independent < 1.2 < 1.4 < together


def test_weights_count_in_the_prevalence_and_a_zero_empties_a_document(many):
    result, shares = many
    lengths = result.idata["observed_data"]["length"].to_numpy()
    assert lengths[0] == 0
    weight = (WEIGHT * FREQUENCY * lengths)[:150]
    prevalence = result.idata["posterior"]["prevalence"].mean(("chain", "draw"))[order_of(result)]
    np.testing.assert_allclose(prevalence, weight @ shares / weight.sum(), atol=0.03)
    assert np.abs(prevalence - shares.mean(axis=0)).max() > 0.06


def test_empty_documents_and_unused_words(many):
    result, _ = many
    posterior = result.idata["posterior"]
    assert "150" in result.check()["empty_documents"].message
    assert posterior["shares"].sel(document=150).std(("chain", "draw")).min() > 0.15
    assert posterior["topics"].sel(word="unused").max() == 0


def test_the_posterior_survives_saving(few, tmp_path):
    few[0].idata.to_netcdf(tmp_path / "topics.nc")
    xr.testing.assert_equal(xr.load_datatree(tmp_path / "topics.nc"), few[0].idata)


def test_too_many_topics_are_named():
    counts = corpus(np.linspace(FEW[0], FEW[1], 3), 10_000)
    with pytest.warns(DecontaminationWarning):
        result = topics(counts, n_topics=3, draws=20, chains=1, random_seed=0)
    assert "only 2 distinct" in result.check()["distinct_mixtures"].message


def test_identical_documents_are_refused():
    alike = corpus(np.tile(FEW[0], (40, 1)), 500)
    for counts in (alike, alike[:5], alike[[0] * 5], np.ones((4, 6), dtype=int)):
        with pytest.raises(InputError, match="look identical"):
            topics(counts, n_topics=3, random_seed=0)


def test_bursts_of_words_count_as_fewer_words():
    counts = corpus(np.random.default_rng(0).dirichlet(np.ones(3), size=50), 2000)
    for burst in (1, 4):
        pools = pool(sparse.csr_array(burst * counts), 3, np.random.default_rng(0))
        assert pools.dispersion == pytest.approx(burst, rel=0.15)
        assert pools.counts.sum() == burst * counts.sum()


@pytest.mark.parametrize("length", [20, 300])
def test_share_sampler_is_calibrated_on_draws_from_its_prior(length):
    rng = np.random.default_rng(0)
    present = rng.random((3000, 3)) < [0.7, 0.5, 0.3]
    weights = (present * rng.exponential(size=present.shape))[present.any(axis=1)]
    truth = weights / weights.sum(axis=1, keepdims=True)
    truth[:600] = rng.dirichlet(1 + 27 * truth.mean(axis=0), size=600)
    truth[600:1200] = rng.multinomial(1, truth.mean(axis=0), size=600)
    components = rng.dirichlet(np.full(10, 1 if length < 100 else 3), size=3)
    counts = rng.multinomial(length, truth @ components)
    draws = np.array(list(draw_shares(counts, np.tile(components, (100, 1, 1)), 1.0, rng)))
    noise = 1e-9 * rng.standard_normal(draws.shape)
    ranks = np.mean(draws + noise < truth.T + noise[0, :, ::-1], axis=0)
    assert stats.kstest(ranks.ravel(), "uniform").statistic < 0.04
    np.testing.assert_allclose((draws == 0).mean(axis=(0, 2)), (truth == 0).mean(axis=0), atol=0.04)


def test_every_container_gives_the_same_counts():
    counts = corpus(FEW, 100)
    frame = pd.DataFrame(counts, columns=WORDS)
    by_column = {word: column for column, word in reversed(list(enumerate(WORDS)))}
    for values, vocabulary in [
        (counts.tolist(), WORDS),
        (counts.astype(float), np.array(WORDS)),
        (sparse.coo_array(counts), by_column),
        (frame, None),
        (frame.astype(pd.SparseDtype(int, 0)), None),
    ]:
        read = read_word_counts(values, vocabulary)
        np.testing.assert_array_equal(read.table.toarray(), counts)
        assert read.words.tolist() == WORDS


@pytest.mark.parametrize(
    ("counts", "options", "cause"),
    [
        (["some text", "more text"], {}, "CountVectorizer"),
        ([[1, 0.5], [1, 2]], {}, "TF-IDF"),
        ([[1, -1], [1, 2]], {}, "whole numbers"),
        ([[1, 1], [np.nan, 2]], {}, "documents 1 hold"),
        (pd.DataFrame({"title": ["a", "b"], "n": [1, 2]}), {}, "must be numbers"),
        (np.ones((3, 2)), {"vocabulary": ["a"]}, "1 words"),
        (np.ones((3, 2)), {"vocabulary": ["a", "a"]}, "more than once"),
        (np.ones((2, 9)), {"n_topics": 3}, "only 2 documents"),
        (np.ones((9, 2)), {"n_topics": 3}, "only 2 words"),
        (np.ones((40, 40)), {"n_topics": 31}, "limit is 30"),
        (sparse.eye(100_000), {}, "min_df"),
    ],
)
def test_bad_counts_are_refused_by_name(counts, options, cause):
    with pytest.raises(InputError, match=cause):
        topics(counts, **{"n_topics": 2} | options)


def test_result_saves_plots_and_reports(many, tmp_path):
    result, _ = many
    folder = assert_saves_plots_and_reports(result, tmp_path)
    assert list(pd.read_csv(folder / "top_words.csv")["word"]) == [
        word for _, word in result.top_words().index
    ]


def test_a_few_common_anchor_words_pin_the_shares_down():
    rng = np.random.default_rng(0)
    anchors = np.repeat(np.eye(3), 2, axis=1) / 8
    words = np.hstack([anchors, 0.75 * rng.dirichlet(np.full(60, 9), size=3)])
    shares = np.array([[0.6, 0.3, 0.1], [0.1, 0.6, 0.3], [0.3, 0.1, 0.6]])
    found = topics(rng.multinomial(10_000, shares @ words), n_topics=3, random_seed=0)
    table = found.summary(var_names="shares")
    np.testing.assert_allclose(np.sort(table["mean"]), np.sort(shares, axis=None), atol=0.06)
    assert (table["upper"] - table["lower"]).max() < 0.3
    assert len(found.anchor_words(2)) == 6
