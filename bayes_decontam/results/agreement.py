"""The table of how far raters agree with each other, and the labels with the true classes."""

from collections.abc import Iterator
from itertools import chain, combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.special import ndtr, stdtrit

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam.data import Data
from bayes_decontam.data.records import OWN_SCORE
from bayes_decontam.data.sample import is_sample
from bayes_decontam.estimate import agreement
from bayes_decontam.inputs.votes import Votes

CAUTION = "Agreement is not accuracy: raters who share a mistake agree, and are both wrong."
MOST_ROWS = 10_000
_COLUMNS = ["among", "statistic", "level", "first", "second", "rows", "value", "lower", "upper"]
_REPLICATES, _MOST_PAIRED, _FEWEST_UNITS = 400, 8, 5


def agreement_table(
    data: Data, posterior: xr.Dataset, seed: int, ci_prob: float = 0.9, most_rows: int = MOST_ROWS
) -> pd.DataFrame:
    """As `AboutRows.agreement` describes it, but empty where nothing can be compared."""
    rows, lines = data.rows, list[tuple[Any, ...]]()
    rng, tails = np.random.default_rng(seed), [(1 - ci_prob) / 2, (1 + ci_prob) / 2]
    labelled = rows.crowd is None and not data.stand_in
    if labelled and not data.prior_only:
        draws, n_rows = _against_truth(data, posterior), int(np.sum(~data.placeholders))
        names = "truth", "cohen_kappa", "nominal", OWN_SCORE, "(true class)"
        lines.append((*names, n_rows, draws.mean(), *np.quantile(draws, tails)))
    panels = {"annotators": rows.votes}
    if labelled and rows.votes is not None:
        own = sparse.csr_array(((rows.given + 1) * ~data.placeholders)[:, None].astype(np.int16))
        table = sparse.hstack([own, rows.votes.table], format="csr")
        panels = {"votes": Votes(pd.Index([OWN_SCORE, *rows.votes.voters]), table)}
    for among, votes in (panels | {"checkers": data.checkers}).items():
        if votes is None:
            continue
        at = np.flatnonzero((np.diff(votes.table.indptr) > 1) & (rows.sizes > 0))
        at = np.sort(rng.choice(at, most_rows, replace=False)) if len(at) > most_rows else at
        found = list(_statistics(votes.take(at), data)) if len(at) else []
        if not found:
            continue
        n_units, weights = _resamples(data, at, rng)
        with np.errstate(all="ignore"):
            values = pd.DataFrame([[f(w) for *_, f in found] for w in weights])
        # Hesterberg's expanded percentiles: the plain ones are too narrow for a few groups.
        n = max(n_units, _FEWEST_UNITS)
        ends = values[1:].quantile(ndtr(np.sqrt(n / (n - 1)) * stdtrit(n - 1, tails)))
        # Resampling rows that all agree shows no spread, however few they are.
        ends.loc[:, np.isclose(*ends.to_numpy())] = np.nan
        lines += [(among, *line[:-1], values[n][0], *ends[n]) for n, line in enumerate(found)]
    result = pd.DataFrame(lines, columns=_COLUMNS).dropna(subset="value", ignore_index=True)
    result.attrs = {"ci_prob": ci_prob, "caution": CAUTION}
    return result


def in_words(lines: list[dict[str, Any]]) -> list[str]:
    """The records of that table for a terminal, but for those on pairs of raters."""
    found = []
    for line in lines:
        if not line["first"] or line["among"] == "truth":
            who = "labels and true classes" if line["among"] == "truth" else line["among"]
            ends = "" if line["lower"] is None else " ({lower:.2f} to {upper:.2f})".format_map(line)
            found.append(
                f"  {who}: {line['statistic']}, {line['level']}, {line['value']:.2f}{ends}"
            )
    if any(line["rows"] == MOST_ROWS and line["among"] != "truth" for line in lines):
        found.append(f"  Raters are compared on at most {MOST_ROWS:,} rows, picked at random.")
    return [CAUTION, *found] if found else []


def _against_truth(data: Data, posterior: xr.Dataset) -> FloatArray:
    """Draws of Cohen's kappa, over the rows that have a label."""
    rows, n_given = data.rows, len(data.classes)
    share = np.bincount(rows.given, rows.sizes * ~data.placeholders, n_given)
    share = share / share.sum()
    wrong = np.ascontiguousarray(posterior["contamination"]) @ share
    # The prevalence also counts the rows on which the judge failed.
    if "pi" in posterior:
        true = share @ np.ascontiguousarray(posterior["pi"])
    else:
        true = np.ascontiguousarray(posterior["prevalence"])
    return agreement.beyond_chance(wrong, 1 - true[..., :n_given] @ share).ravel()


def _statistics(votes: Votes, data: Data) -> Iterator[tuple[Any, ...]]:
    """Each statistic's name, level, two raters, number of rows, and function."""
    (row, voter, named), n_rows = votes.answers, votes.table.shape[0]
    shape = n_rows, len(data.true_classes)
    counts = sparse.csr_array((np.ones(len(row)), (row, named)), shape)
    yield "fleiss_kappa", "nominal", None, None, n_rows, agreement.fleiss_kappa(counts)
    alpha = "krippendorff_alpha"
    yield alpha, "nominal", None, None, n_rows, agreement.krippendorff_alpha(counts)
    if data.grades is not None:
        graded = counts[:, np.argsort(data.grades)[: np.isfinite(data.grades).sum()]]
        ordinal = agreement.krippendorff_alpha(graded, ordinal=True)
        yield alpha, "ordinal", None, None, int(np.sum(graded.sum(axis=1) > 1)), ordinal
    busiest = np.sort(np.argsort(-np.bincount(voter), kind="stable")[:_MOST_PAIRED])
    said = votes.table[:, busiest].toarray().T - 1
    for (one, first), (other, second) in combinations(zip(busiest, said, strict=True), 2):
        if (shared := int(np.sum((first >= 0) & (second >= 0)))) > 1:
            pair = str(votes.voters[one]), str(votes.voters[other])
            yield "cohen_kappa", "nominal", *pair, shared, agreement.cohen_kappa(first, second)


def _resamples(
    data: Data, at: IntArray, rng: np.random.Generator
) -> tuple[int, Iterator[FloatArray]]:
    """The number of independent rows or groups; the rows' own weights, and then each resample's."""
    rows = data.rows
    sizes = rows.sizes[at].astype(float)
    unit = np.unique(at if rows.group is None else rows.group[at], return_inverse=True)[1]
    copies = np.ones(unit.max() + 1)
    if rows.group is None and rows.frequency is not None and not is_sample(data):
        copies = rows.frequency[at].astype(float)
    n_units = round(copies.sum())
    counts = (rng.multinomial(n_units, copies / copies.sum()) for _ in range(_REPLICATES))
    redrawn = (sizes * (count / copies)[unit] for count in counts if n_units >= _FEWEST_UNITS)
    return n_units, chain([sizes], redrawn)
