"""What judges give beside plain labels: scores, ratings, pairs, and words for having failed.

Each becomes labels that the rest of the package can count, and evidence that the truth model reads.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayes_decontam._base.arrays import BoolArray, FloatArray
from bayes_decontam._base.limits import check_matrix
from bayes_decontam._base.verdicts import InputError, Verdict, count, listing
from bayes_decontam.data.records import OWN_SCORE, Data
from bayes_decontam.data.verified import answer_lines, with_grid
from bayes_decontam.inputs import ratings as rated
from bayes_decontam.inputs.containers import as_column
from bayes_decontam.inputs.duplicates import group_numbers
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import BLANK, blank_verdict, find_classes, match_classes
from bayes_decontam.inputs.pairs import Pairs, read_pairs, swapped, wins_of
from bayes_decontam.inputs.spelling import is_blank, is_failure, is_undecided, is_verdict
from bayes_decontam.inputs.votes import long_columns

_MOST_GRADES = 11
_OTHER_ORDER = "other order"


@dataclass(eq=False)
class Judged:
    """The input, with one entry for each row that was passed.

    Attributes
    ----------
    labels, votes, classes, ordered
        As `prepare` should read them. With a `step`, a label is its multiple of that.
    """

    index: RowIndex
    labels: pd.Series
    votes: Any
    classes: Any
    ordered: Any
    ratings: pd.DataFrame = field(default_factory=pd.DataFrame)
    failed: BoolArray | None = None
    pairs: Pairs | None = None
    twins: pd.Series | None = None
    step: float | None = None
    stand_in: bool = False
    findings: list[Verdict] = field(default_factory=list)

    def added_to(self, data: Data) -> Data:
        """The data that were counted from `labels`, with all the rest."""
        at = slice(None) if data.rows.index.labelled is None else data.rows.index.labelled
        rows = replace(
            data.rows,
            ratings=None if self.ratings.empty else self.ratings.to_numpy()[at],
            failed=None if self.failed is None or not self.failed[at].any() else self.failed[at],
            pair=None if self.pairs is None else self.pairs.sides[at],
        )
        # How many rows have a label that was made here, or how it is spelled, is of no account.
        unsaid = ("class_sizes", "label_spelling") * self.stand_in
        findings = {v.name: v for v in (*data.findings, *self.findings) if v.name not in unsaid}
        data = replace(
            data,
            rows=rows,
            raters=None if self.ratings.empty else self.ratings.columns,
            systems=None if self.pairs is None else self.pairs.systems,
            twins=self.twins,
            stand_in=self.stand_in,
            findings=tuple(findings.values()),
        )
        check_matrix(len(data.classes), "Reading ratings, pairs or a failed judge")
        if self.pairs is not None:
            wins_of(data.classes)
        if self.step is None:
            return data
        grid = rated.on_grid(data.classes, self.step)
        data = replace(data, classes=pd.Index(grid), scale=tuple(grid.tolist()), step=self.step)
        return with_grid(data, grid)


def read_judged(labels: Any, *, scored: bool, **given: Any) -> Judged | None:
    """From the arguments of `prepare`. None if these are plain labels, and all there is."""
    ratings, pairs, by = rated.as_table(given["ratings"]), given["pairs"], given["by"]
    if labels is None and ratings is None:
        raise InputError("There are no labels. Pass them, or ratings in their place.")
    column = None if labels is None else as_column(labels, "labels").reset_index(drop=True)
    of_systems = any(each is not None for each in (ratings, pairs, by))
    failed = _failed(column, given["classes"], of_systems and not scored)
    scores = None
    if column is not None and not scored and given["classes"] is None:
        answers = column.infer_objects()
        if failed is not None:
            # The words made text of a whole column of numbers.
            with suppress(ValueError, TypeError):
                answers = pd.to_numeric(answers := column[~failed])
        scores = as_scores(answers, of_systems)
    if all(each is None for each in (ratings, pairs, failed, scores)):
        return None
    if pairs is not None and by is not None:
        raise InputError("pairs already names the systems. Leave by out, or fit each slice alone.")

    n_rows = len(ratings if column is None else column)
    index = RowIndex.of((labels, ratings, pairs, by), n_rows)
    column = pd.Series([None] * n_rows) if column is None else column
    judged = Judged(index, column, given["votes"], given["classes"], given["ordered"])
    if ratings is not None:
        judged.ratings, verdict = rated.read_ratings(ratings, index)
        judged.findings.append(verdict)
    if pairs is not None:
        _read_pairs(judged, pairs, given["groups"])
    if scores is not None and given["ordered"] is not False:
        judged.ratings = judged.ratings.reindex(column.index).assign(**{OWN_SCORE: scores})
        remedy = "If they name classes, pass ordered=False."
        judged.findings.append(Verdict("scores", "note", "The labels are read as scores.", remedy))
    if labels is None or OWN_SCORE in judged.ratings:
        _make_labels(judged, given["verified"], scored)
    if failed is not None:
        _stand_in_for_failures(judged, failed, column, scored)
    if index.by_label:
        judged.labels = judged.labels.set_axis(index.names)
    return judged


def _failed(column: pd.Series | None, classes: Any, of_systems: bool) -> BoolArray | None:
    """Words such as "error" beside verdicts or grades. In a leaderboard, -1 and #N/A too."""
    if column is None or (column.dtype.kind in "biuf" and not of_systems):
        return None
    try:
        values = [value for value in column.dropna().unique().tolist() if not is_blank(value)]
    except TypeError:
        return None
    words = [value for value in values if is_failure(value)]
    others = [value for value in values if not is_failure(value)]
    if classes is not None:
        words = [word for word in words if word not in list(classes)]
    elif len(others) < 2 or not all(map(is_verdict, others[:200])):
        words = []
    if of_systems and 1 < len(others) <= 200:
        try:
            names = find_classes(dict.fromkeys(others, 1), classes)[0]
        except InputError:
            names = None
        if names is not None:
            words += [
                v for v, at in zip(others, match_classes(others, names), strict=True) if at == BLANK
            ]
    return column.isin(words).to_numpy() if words else None


def as_scores(column: pd.Series, of_systems: bool) -> pd.Series | None:
    """The labels as numbers, if they are too finely graded to be classes."""
    if column.dtype == object and column.map(type).isin([list, tuple, set, dict, np.ndarray]).any():
        return None
    if (
        column.dtype.kind not in "iuf"
        and pd.to_numeric(column.dropna()[:50], "coerce").isna().any()
    ):
        return None
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    values = numbers.dropna().unique()
    if column.dtype.kind == "b" or numbers.count() < column.count() or np.isinf(values).any():
        return None
    percent = len(values) > _MOST_GRADES and values.min() >= 0 and values.max() <= 100
    if percent and (values % 5).any():
        # Class numbers start near 0 and have few gaps, and a hundred of them run from 1.
        sparse = values.max() > 50 and len(values) < 0.9 * values.max()
        percent = of_systems and (sparse or np.ptp(values) == 100)
    fine = column.dtype.kind == "f" and (values % 0.5 > 0).any()
    return numbers if percent or fine else None


def _read_pairs(judged: Judged, pairs: Any, groups: Any) -> None:
    index, labels = judged.index, judged.labels.astype(object)
    judged.pairs = read_pairs(pairs, index)
    judged.findings.append(judged.pairs.verdict())
    if groups is None:
        return
    question = group_numbers(index.select(groups, "groups"), len(labels))
    kept, repeats = judged.pairs.twins(question)
    answered = labels.notna().to_numpy()
    kept, repeats = (each[answered[kept] & answered[repeats]] for each in (kept, repeats))
    if not len(kept):
        return
    if long_columns(judged.votes):
        raise InputError("With both orders of a pair, pass votes with a column for each judge.")
    votes = pd.DataFrame(index=labels.index)
    if judged.votes is not None:
        votes = pd.DataFrame(index.select(rated.as_table(judged.votes), "votes"))
    votes = votes.set_axis(labels.index).rename(columns=str)
    others = {f"{n}, {_OTHER_ORDER}": v for n, v in votes.items() if _OTHER_ORDER not in str(n)}
    for name, own in (others | {_OTHER_ORDER: labels}).items():
        # The rows of an extended fit have theirs already.
        joined = swapped(own.iloc[repeats]).set_axis(kept).reindex(labels.index)
        votes[name] = joined.where(joined.notna(), votes.get(name))
    judged.votes = votes.set_axis(index.names) if index.by_label else votes
    judged.labels = labels.mask(labels.index.isin(repeats))
    judged.twins = pd.Series(index.names[kept].to_flat_index(), index.names[repeats])
    message = f"Each pair that was judged in both orders is now one row ({len(kept):,} in all)."
    message += f" {blank_verdict(int(np.sum(~answered))).message}" * (not answered.all())
    judged.findings.append(Verdict("blank_labels", "note", message))


def _make_labels(judged: Judged, verified: Any, scored: bool) -> None:
    """Labels from the ratings, on the scale of the person's answers if there are any."""
    if judged.ratings.empty:
        raise InputError("No column of ratings tells the rows apart, so they cannot be the labels.")
    lines = None if verified is None else answer_lines(verified)
    answers = pd.Series([]) if lines is None else lines["true"].dropna()
    answers = answers[[not (is_blank(each) or is_undecided(each)) for each in answers]]
    own = judged.ratings.get(OWN_SCORE, judged.ratings.iloc[:, 0]).to_numpy()
    numbers = pd.to_numeric(answers.astype(str), errors="coerce").to_numpy(float)
    step = rated.grid_step(own)
    alike = OWN_SCORE in judged.ratings and np.isfinite(numbers).all()
    judged.stand_in = True
    if judged.classes is None and (answers.empty or (alike and _fits(numbers, own, step))):
        if OWN_SCORE not in judged.ratings:
            own = _gaps_filled(own, judged.ratings)
            judged.failed = None if scored else judged.ratings.isna().all(axis=1).to_numpy()
        judged.labels, judged.step = pd.Series(np.round(own / step)).astype("Int64"), step
        # Listed, or a multiple of -1 would be read as no answer.
        judged.classes = sorted(judged.labels.dropna().unique().tolist())
        return
    if len(numbers) and np.isfinite(numbers).all() and judged.classes is None:
        fine = (numbers % 0.5).any() or np.ptp(numbers) >= _MOST_GRADES
        earlier = getattr(verified, "attrs", {}).get("step")
        judged.step = earlier or (rated.grid_step(numbers) if fine else None)
    if judged.step:
        answers = pd.Series(np.round(numbers / judged.step).astype(int), answers.index)
    try:
        names = (
            find_classes(answers.value_counts().to_dict())[0]
            if judged.classes is None
            else pd.Index(judged.classes)
        )
    except InputError as error:
        raise InputError(
            f"Without labels, the verified rows must show two classes at least. {error} Verify "
            "more rows, or list the classes from lowest to highest."
        ) from error
    mean = rated.mean_score(rated.normal_scores(judged.ratings.to_numpy()))
    true = match_classes(answers.tolist(), names).astype(np.intp)
    seen, true = mean[judged.index.locate(answers.index)][true >= 0], true[true >= 0]
    counts = np.bincount(true, minlength=len(names)) + 0.5
    order = np.arange(len(names))
    if judged.classes is None and names.dtype.kind not in "iuf":
        order = np.argsort(np.bincount(true, seen, len(names)) / counts)
    elif len(true) > 1 and np.cov(true, seen)[0, 1] < 0:
        mean = -mean
    cuts = np.cumsum(counts[order])[:-1] / counts.sum()
    made = order[np.searchsorted(cuts, (np.argsort(np.argsort(mean)) + 0.5) / len(mean))]
    judged.labels, judged.classes = pd.Series(names[made]), None
    if judged.ordered is None and len(names) > 2 and names.dtype.kind in "iuf":
        judged.ordered = True


def _gaps_filled(own: FloatArray, ratings: pd.DataFrame) -> FloatArray:
    """Where one rater gave nothing, its rating of the rank that the others give the row."""
    gap = np.isnan(own)
    scores = rated.normal_scores(ratings.to_numpy(), np.where(gap, np.nanmean(own), own))
    filled = own.copy()
    filled[gap] = np.quantile(own[~gap], ndtr(rated.mean_score(scores)[gap]))
    return filled


def _fits(answers: FloatArray, scores: FloatArray, step: float) -> bool:
    """Whether these lie on the scale of those, and are more than its two ends."""
    scale = np.append(answers, [np.nanmin(scores), np.nanmax(scores)])
    return rated.grid_step(scale) == step and (len(np.unique(answers)) != 2 or len(answers) < 5)


def _stand_in_for_failures(
    judged: Judged, failed: BoolArray, column: pd.Series, scored: bool
) -> None:
    """The commonest label keeps such a row's place, and the truth model does not look at it."""
    found = (
        f"The judge failed on {count(failed.sum(), 'row')} ({listing(column[failed].unique())})."
    )
    remedy = "If that is a class, list it with the others in classes."
    if judged.twins is not None:
        failed = failed & ~judged.index.names.isin(judged.twins.index)
    labels = judged.labels.astype(object).mask(failed)
    if scored:
        judged.labels = labels
        found += " With features or scores they are left out, which may bias the totals."
        remedy = f"Fit without those to keep the rows. {remedy}"
    else:
        judged.labels, judged.failed = labels.mask(failed, labels.mode()[0]), failed
        found += " They count in the true shares, and not in the noise rate."
    judged.labels = judged.labels.infer_objects()
    judged.findings.append(Verdict("failed_judge", "fail" if scored else "note", found, remedy))
