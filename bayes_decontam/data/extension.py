"""A fit's rows as arguments again, so that they can be prepared anew with further ones."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.arrays import FloatArray
from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.data.picking import Picked, with_picking
from bayes_decontam.data.preparation import prepare
from bayes_decontam.data.records import OWN_SCORE, UNDECIDED, Data
from bayes_decontam.data.sample import require_every_row
from bayes_decontam.data.verified import answer_lines
from bayes_decontam.inputs.containers import as_column
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.labels import UNKNOWN, match_classes, tally_labels
from bayes_decontam.inputs.ratings import as_table
from bayes_decontam.inputs.spelling import good_class, is_failure, is_verdict
from bayes_decontam.inputs.votes import long_columns

type Arguments = dict[str, Any]

_COLUMNS = ("labels", "by", "groups")
# A number so many times the largest of the fit is on another scale.
_OTHER_SCALE = 4


def arguments_of(data: Data) -> Arguments:
    """What `prepare` would make these data from, if they have no scores."""
    rows, names = require_every_row(data, "Adding rows"), data.rows.index.labelled_names
    if data.scored or rows.predictions or rows.weight is not None or rows.frequency is not None:
        raise InputError(
            "Rows can be added only to a fit of labels, votes and ratings. With features, scores, "
            "predictions or weights, fit old and new rows together, and pass the same verified."
        )
    labels = pd.Series(data.classes[rows.given], names, dtype=object)
    found: Arguments = {"labels": labels}
    if rows.ratings is not None:
        ratings = pd.DataFrame(rows.ratings, names, data.raters)
        if data.stand_in:
            found["labels"] = ratings.pop(OWN_SCORE) if OWN_SCORE in ratings else None
        found |= {} if ratings.empty else {"ratings": ratings}
    if rows.failed is not None and found["labels"] is not None:
        # Beside names that are no verdicts, "error" would pass for a class.
        word = "error" if all(map(is_verdict, data.classes)) else "#N/A"
        found["labels"] = found["labels"].astype(object).mask(rows.failed, word)
    if any(map(is_failure, data.classes)):
        found["classes"] = list(data.classes)
    if rows.votes is not None:
        codes = rows.votes.table.toarray()
        votes = np.array([None, *data.classes], dtype=object)[codes]
        found["votes"] = pd.DataFrame(votes, names, rows.votes.voters)
    if data.slices is not None and rows.slice is not None:
        found["by"] = pd.Series(data.slices[rows.slice], names)
    if data.systems is not None and rows.pair is not None:
        found["pairs"] = pd.DataFrame(data.systems.to_numpy()[rows.pair], names)
    if rows.group is not None:
        groups = rows.group if data.group_names is None else data.group_names[rows.group]
        found["groups"] = pd.Series(groups, names)
    if not data.stand_in:
        # Numbers bring their own order, also those that no row has had yet.
        found["ordered"] = data.scale is not None and (_numbered(data) or list(data.scale))
    return found


def _numbers(values: Any) -> FloatArray:
    return pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float)


def _numbered(data: Data) -> bool:
    return data.scale is not None and not np.isnan(_numbers(data.scale)).any()


def _refuse_other_terms(data: Data, old: Any, new: Any) -> None:
    """A run may hold a new grade or class. Other words or another scale mean another judge."""
    known = data.true_classes if data.scale is None else pd.Index(data.scale)
    said = pd.Series([label for label in tally_labels(new) if not is_failure(label)], dtype=object)
    position = match_classes(said.tolist(), known)
    odd, terms = position == UNKNOWN, listing(known, 11)
    if data.stand_in or _numbered(data):
        before, numbers = _numbers(old), _numbers(said)
        limit = _OTHER_SCALE * max(np.nanmax(np.abs(before)), 1)
        shares = not (numbers > 1).any() and np.nanmax(before) > _OTHER_SCALE
        too_fine = (numbers % 0.5 > 0) & (shares or not data.stand_in)
        odd &= too_fine | ~(np.abs(numbers) <= limit)
        terms = f"numbers from {np.nanmin(before):g} to {np.nanmax(before):g}"
    elif data.scale is None and (position >= 0).any():
        odd &= good_class(data.classes) not in (None, good_class([*data.classes, *said[odd]]))
    if odd.any() and data.systems is None:
        raise InputError(
            f"The new labels hold {listing(said[odd])}, and the fit's are {terms}. If the judge "
            "and its prompt are the same, write the new labels as the fit's are. Otherwise fit "
            "the new rows alone, and verify some."
        )


def prepared_again(earlier: Data, arguments: Arguments, picked: Picked) -> Data:
    """The data of these arguments, with what only the `earlier` data know of their rows."""
    data = replace(prepare(**arguments), marks=earlier.marks)
    if earlier.context is not None:
        data = replace(data, context=earlier.context.reindex(range(len(data.rows.given))))
    if earlier.twins is not None:
        data = replace(data, twins=pd.concat([earlier.twins, data.twins]))
    return with_picking(data, picked, earlier, arguments.get("verified"))


def answers_of(data: Data) -> pd.DataFrame:
    """The checkers' answers, as a long table for `verified`."""
    codes = data.answers.to_numpy(int)
    row, checker = np.nonzero((codes >= 0) | (codes == UNDECIDED))
    true = np.array([*data.true_classes, "can't tell", None], dtype=object)[codes[row, checker]]
    lines = {"checker": data.answers.columns[checker], "true": true}
    return pd.DataFrame(lines, data.answers.index[row])


def extended(data: Data, verified: Any, **new: Any) -> Arguments:
    """The arguments for the old rows and then these new ones.

    New rows keep their names, unless old rows have them. Then they are numbered on from the last.
    """
    old = arguments_of(data)
    new = {name: as_table(own) for name, own in new.items() if own is not None}
    needed = {name for name in ("labels", "by", "groups", "pairs") if old.get(name) is not None}
    needed |= set() if "labels" in needed else {"ratings"}
    if differing := needed ^ (new.keys() - ({"votes", "ratings"} - needed)):
        raise InputError(f"Pass {listing(sorted(differing))} for old and new rows, or for neither.")
    if long_columns(new.get("votes")):
        raise InputError("Pass the new votes with a column for each judge.")
    index = RowIndex.of(new.values(), len(new.get("labels", new.get("ratings", ()))))
    names, taken = index.names, data.rows.index.names
    if names.isin(taken).any() or not names.is_unique:
        if taken.dtype.kind not in "iu":
            raise InputError(
                f"The fit has rows named {listing(names[names.isin(taken) | names.duplicated()])} "
                "already. Give each new row a name of its own."
            )
        names = pd.RangeIndex(len(names)) + int(taken.max()) + 1
    every = data.rows.index.labelled_names.append(names)
    for name in new.keys() | (old.keys() & {"votes", "ratings"}):
        parts = [old[name]] if name in old else []
        if name in new:
            own = index.select(new[name], name)
            own = as_column(own, name) if name in _COLUMNS else pd.DataFrame(own)
            if name == "labels":
                _refuse_other_terms(data, old[name], own)
            elif name not in _COLUMNS:
                own = own.set_axis(
                    range(own.shape[1]) if name == "pairs" else own.columns.map(str), axis=1
                )
            parts.append(own.set_axis(names))
        old[name] = pd.concat(parts).reindex(every)
    answers = answers_of(data)
    if verified is not None:
        lines = answer_lines(verified)
        answers = pd.concat([answers, lines.set_axis(names[index.locate(lines.index)])])
    # Rounded answers no longer show that they were numbers.
    answers.attrs["step"] = data.step
    return old | {"verified": answers}
