"""How the verified rows were picked, as stated or as far as they show it."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayes_decontam._base.arrays import BoolArray, FloatArray
from bayes_decontam._base.limits import check_matrix
from bayes_decontam._base.verdicts import Verdict, require_one_of
from bayes_decontam.data.additions import with_finding
from bayes_decontam.data.records import UNVERIFIED, Data
from bayes_decontam.tables.audit_sheet import row_key

type Picked = Literal["auto", "random", "evidence", "true-class"]

PICKED = ("auto", "random", "evidence", "true-class")
_LEVEL, _RUN_LEVEL = 0.01, 0.001
_FEWEST_ROWS, _FEWEST_DISPUTED = 10, 5
_MAYBE_MENDED = Verdict(
    "mended",
    "note",
    "Every row of a set of verified ones agrees with its label. Either the labels are nearly "
    "perfect, or those rows were mended after they were checked, and say nothing of the others. "
    "The interval spans both readings.",
    'If the labels are as they were before the check, pass picked="random" or "evidence". If not, '
    "fit the earlier labels, and read remaining_noise_rate.",
)
_MAYBE_MENDED_FIRST = Verdict(
    "mended",
    "note",
    "The first verified rows all agree with their labels, unlike the later ones. They may have "
    "been mended after an earlier check, and then say nothing of the others. The interval spans "
    "both readings.",
    _MAYBE_MENDED.remedy,
)
_MAYBE_THE_LABELS = Verdict(
    "mended",
    "note",
    "One checker agrees with every label, and another does not. Either the labels are nearly "
    "perfect, or that column is the labels, or they were mended to it. The interval spans both "
    "readings.",
    f"If a column of verified holds the labels, name it 'given'. {_MAYBE_MENDED.remedy}",
)
_ALL_AGREE = Verdict(
    "all_agree",
    "note",
    "Every row of an update agrees with its label. The interval takes them to have been checked "
    "after this fit was made, and is far too low if their labels had been mended.",
    "If they were, fit the earlier labels, and read remaining_noise_rate.",
)
_NONE_AGREE = Verdict(
    "none_agree",
    "note",
    "No row of a set of verified ones agrees with its label. The interval is far too high if "
    "only the wrong labels were written down.",
    "Pass the checked rows that proved right too.",
)
_MAYBE_BY_TRUE_CLASS = Verdict(
    "picked",
    "note",
    "The verified rows are unlike a random sample, as if they were picked by their labels or by "
    "their true classes. The interval spans both readings.",
    'Pass picked="true-class" for a gold set of so many rows a class, or picked="evidence" for '
    "rows that were picked by labels, scores or votes, as those of an audit plan are.",
)


def check_picked(picked: Picked) -> None:
    """Refuse a misspelt option, before any time is spent on scoring."""
    require_one_of("picked", picked, PICKED)


def with_picking(
    data: Data, picked: Picked, earlier: Data | None = None, verified: Any = None
) -> Data:
    """Mark how the rows that `data` has verified beyond an `earlier` fit's may have been picked.

    That fit saw the labels before they were checked, and may have planned the rows. So only an
    exact balance of the true classes raises a doubt then. `picked` says nothing of a row whose
    every line in the table `verified` is ``planned``.
    """
    check_picked(picked)
    rows = data.rows
    new = data.verified != UNVERIFIED
    if earlier is not None:
        before = earlier.rows.index.labelled_names[earlier.verified != UNVERIFIED]
        new &= ~rows.index.labelled_names.isin(before)
    if isinstance(verified, pd.DataFrame) and {"row", "true", "planned"} <= set(verified):
        new &= rows.index.labelled_names.isin(verified["row"][~verified["planned"].isin([True])])
    if picked == "true-class":
        check_matrix(len(data.classes), 'picked="true-class"', "Verify rows from plan_audit.")
        return data.marking("by true class", rows.index.labelled_names[new])
    if picked != "auto" or new.sum() < _FEWEST_ROWS:
        return data
    names = rows.index.labelled_names[new]
    agrees = rows.given[new] == data.verified[new]
    if data.checkers is not None:
        # A label may have been mended to the answer of any of them.
        said = data.answers.reindex(names).to_numpy()
        same = said == rows.given[new, None]
        agrees, disputed = same.any(axis=1), ((said >= 0) & ~same).any(axis=1).sum()
        if same.all(axis=0).any() and disputed >= _FEWEST_DISPUTED and rows.crowd is None:
            return with_finding(data.marking("maybe mended", names), _MAYBE_THE_LABELS)
    if earlier is None and not data.stand_in:
        if agrees.all():
            return with_finding(data.marking("maybe mended", names), _MAYBE_MENDED)
        if len(run := _unlikely_run(data, new, agrees)):
            data = with_finding(data.marking("maybe mended first", run), _MAYBE_MENDED_FIRST)
    if not agrees.any():
        data = with_finding(data, _NONE_AGREE)
    elif agrees.all() and rows.crowd is None and rows.candidates is None:
        data = with_finding(data, _ALL_AGREE)
    balanced = data.evenly_verified(new)
    if (earlier is None or balanced) and not data.shortlisted and _unlike_random(data, new):
        return with_finding(data.marking("maybe by true class", names), _MAYBE_BY_TRUE_CLASS)
    return data


def answer_keys(data: Data, row: Any) -> list[str]:
    """A key for each of a crowd's answers on this row. Its majority may move, but they stay."""
    rows = data.rows
    if rows.crowd is None or rows.votes is None:
        return []
    _, voter, named = rows.votes.take(rows.index.locate([row])).answers
    answers = zip(rows.votes.voters[voter], data.classes[named], strict=True)
    return [row_key(row, f"{who} {said}") for who, said in answers]


def sheet_key(data: Data, row: Any, label: Any) -> str:
    """What a sheet holds of a row, by which its data are known again."""
    return row_key(row, label) + "".join(answer_keys(data, row)[:1])


def _unlikely_run(data: Data, new: BoolArray, agrees: BoolArray) -> pd.Index:
    """The rows that were passed before any wrong label, if a shuffle would hardly give so many.

    It shuffles within each label and slice, since tables are often sorted by those.
    """
    rows = data.rows
    names = rows.index.labelled_names[new]
    order = np.argsort(data.answers.index.get_indexer(names))
    kinds = [key[new][order] for key in (rows.given, rows.slice) if key is not None]
    alike, length = pd.Series(agrees[order]).groupby(kinds), np.argmin(agrees[order])
    right, total = (alike.transform(what) - alike.cumcount() for what in ("sum", "size"))
    log_chance = np.log((right / total)[:length]).sum() / data.design_effect
    return names[order[: length if log_chance < np.log(_RUN_LEVEL) else 0]]


def _unlike_random(data: Data, picked: BoolArray) -> bool:
    """Whether these rows' labels are unlike those of all the lines, by a chi-squared test."""
    rows, n_classes = data.rows, len(data.classes)
    lines: FloatArray = np.bincount(rows.given, rows.frequency, n_classes).astype(float)
    expected = picked.sum() * lines / lines.sum()
    found = np.bincount(rows.given[picked], minlength=n_classes)
    # The half row keeps one row of a very rare label from deciding.
    misfit = np.sum((found - expected) ** 2 / (expected + 0.5)) / data.design_effect
    return bool(chdtrc(n_classes - 1, misfit) < _LEVEL)
