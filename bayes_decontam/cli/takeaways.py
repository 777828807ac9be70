"""The user's own tables, with what a fit says of each row added."""

import json
from argparse import Namespace
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.cli.checkers import answers_by_checker
from bayes_decontam.cli.columns import Columns
from bayes_decontam.cli.corrected_file import (
    FITTED_LABEL,
    OURS,
    PLANNED,
    PROBABILITY,
    VERIFIED_BY,
    with_fitted_labels,
)
from bayes_decontam.cli.judge_columns import read_rating
from bayes_decontam.cli.score_columns import probabilities
from bayes_decontam.data.records import OWN_SCORE
from bayes_decontam.inputs.labels import match_classes
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.report.contents import source_of
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.results.fit import Fit
from bayes_decontam.tables.values import as_classes, as_feature, as_text
from bayes_decontam.tables.winners import as_winners


def fitted_file(fit: AboutRows, options: Namespace) -> Columns:
    """The file, with its rows named as the fit names them. Any but the fitted one is refused."""
    source = source_of(fit)
    roles = source.get("columns", {})
    (label,), (id_column,) = roles.get("label", [None]), roles.get("row id", [None])
    file, rows = Columns(options, label, source), fit.data.rows
    names = rows.index.names
    if "row" in roles:
        file.index = pd.Index(file.read_names(file.table.find(roles["row"][0], "the rows")))
        same = set(file.index) >= set(names)
    else:
        if not source.get("by_position"):
            file.name_rows(id_column)
        # Adding rows drops the earlier ones that have no label.
        whole = source.get("extended") or len(file.index) == len(names)
        same = bool(whole and names.isin(file.index).all())
    if same and rows.ratings is not None and "columns" in source:
        same = _has_ratings(file, label, fit)
    if same and label is not None and not fit.data.stand_in:
        same = _has_labels(file, file.table.find(label, "the labels"), fit)
    if same and "annotators" in roles and rows.votes is not None:
        for at, name in enumerate(rows.votes.voters):
            written = file.read_classes(file.table.find(name, "the annotators"))[names]
            said = np.maximum(match_classes(written.tolist(), fit.classes) + 1, 0)
            same &= bool((said == rows.votes.table[:, [at]].toarray().ravel()).all())
    if not same:
        raise InputError(
            f"{file.table.path} does not have the rows and labels of this fit. Pass every file "
            "that was fitted, in order, with the same layout flags. For new rows, use: "
            "bayes-decontam score"
        )
    return file


def added_to_file(fit: AboutRows, file: Columns) -> pd.DataFrame:
    """For each line of the fitted file, its row's likeliest class and its probabilities."""
    issues = fit.label_issues()
    added = pd.concat([issues[["p_wrong"]], _columns(fit.label_probabilities())], axis=1)
    added = added.astype(object).reindex(file.index).infer_objects()
    # With these two, a fit of the new file can undo what is copied over its labels.
    kept = {FITTED_LABEL: issues["given"]} if isinstance(fit, Fit) else {}
    for checker, answers in answers_by_checker(fit.data).items():
        kept[VERIFIED_BY + checker] = pd.Series(answers, dtype=object)
    gold = fit.data.marked("by true class") | fit.data.marked("maybe by true class")
    if gold.any() and (others := (fit.data.verified >= 0) & ~gold).any():
        kept[PLANNED] = pd.Series("yes", fit.data.rows.index.labelled_names[others])
    for name, column in kept.items():
        added[name] = column.astype(object).reindex(file.index).to_numpy()
    return added


def _has_labels(file: Columns, label: str, fit: AboutRows) -> bool:
    """Whether each label is the fit's, or was mended to a checker's answer."""
    table, _ = with_fitted_labels(file.table, label, file.added)
    rows, answers = fit.data.rows, fit.data.answers
    names = rows.index.labelled_names
    cells = table.load(label)
    if sides := source_of(fit)["columns"].get("pairs"):
        cells = as_winners(cells, file.cells(sides).apply(as_text))
    written = as_classes(cells, table.layout).set_axis(file.index)[names]
    now = pd.Series(match_classes(written.tolist(), fit.true_classes), names)
    changed = now[(now != rows.given) & ~fit.data.placeholders]
    mended = answers.where(answers >= 0).reindex(changed.index).eq(changed, axis=0)
    return bool(mended.any(axis=1).all())


def _has_ratings(file: Columns, label: str | None, fit: AboutRows) -> bool:
    rows = fit.data.rows
    held = pd.DataFrame(rows.ratings, rows.index.labelled_names, fit.data.raters)
    for rater, own in held.items():
        if (name := label if rater == OWN_SCORE else rater) in file.table.names:
            written = read_rating(file.table, str(name)).set_axis(file.index)[held.index]
            if not np.isclose(written, own, rtol=1e-4)[own.notna()].all():
                return False
    return True


def scored(fit: Fit, options: Namespace) -> tuple[pd.DataFrame, list[Verdict]]:
    """A file of new rows, with their probabilities; and the checks of the batch."""
    source, file = source_of(fit), Columns(options, options.label)
    roles = source.get("columns", {})
    features = {name: role for role in roles if role.endswith(" features") for name in roles[role]}
    inputs: dict[str, Any] = {}
    if features:
        inputs["features"] = pd.DataFrame({n: _feature(file, n, r) for n, r in features.items()})
    elif fit.data.scored:
        names = source.get("score_columns") or list(map(str, fit.classes))
        columns = [probabilities(file.table, file.table.find(n, "the scores")) for n in names]
        # One column is named after its class, which the fit has settled already.
        first_alone = len(names) == 1 and roles["scores"][0].endswith(f"{fit.classes[0]})")
        scores = pd.concat(columns, axis=1).to_numpy()
        inputs["scores"] = 1 - scores if first_alone or names == [str(fit.classes[0])] else scores
    if options.label is not None:
        inputs["labels"] = file.read_classes(file.table.find(options.label, "--label")).to_numpy()
    found = fit.score_batch(**inputs)
    verdicts = [Verdict(**each) for each in json.loads(found.attrs["verdicts"])]
    return appended(file, _columns(found), source, options), verdicts


def _feature(file: Columns, name: str, role: str) -> pd.Series | None:
    cells = file.table.load(file.table.find(name, "the features"))
    return as_feature(cells, file.table.layout) if role == "numeric features" else as_text(cells)


def _columns(found: pd.DataFrame) -> pd.DataFrame:
    table = found.add_prefix(PROBABILITY)
    table.insert(0, "corrected", found.idxmax(axis=1))
    return table


def appended(
    file: Columns,
    added: pd.DataFrame,
    source: dict[str, Any],
    options: Namespace,
    replaced: Collection[str] = (),
) -> pd.DataFrame:
    """The user's columns, but for those that the fit ignored, keep their names; ours give way."""
    ignored = set(map(name_key, source.get("ignored", ())))
    shown = file.matching(options.show, "--show")
    names = [name for name in file.table.names if name in shown or name_key(name) not in ignored]
    if left_out := [name for name in file.table.names if name not in names]:
        print(f"Left out, as the fit ignored them: {listing(left_out, 60)}. --show keeps them.")
    names = [name for name in names if name not in replaced]
    own = file.cells(names).reset_index(drop=True)
    ours = added.rename(columns={name: name + OURS for name in names})
    table = pd.concat([own, ours.reset_index(drop=True)], axis=1)
    table.attrs["own_columns"] = names
    return table
