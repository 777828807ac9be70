"""The user's own tables, with what a fit says of each row added."""

import json
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.verdicts import InputError, Verdict, listing
from bayes_decontam.cli.columns import Columns
from bayes_decontam.cli.score_columns import probabilities
from bayes_decontam.inputs.labels import match_classes
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.report.contents import source_of
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.results.fit import Fit
from bayes_decontam.tables.values import as_feature, as_text


def corrected(fit: AboutRows, options: Namespace) -> pd.DataFrame:
    """The fitted file, with each row's likeliest class and its probabilities."""
    source = source_of(fit)
    roles = source.get("columns", {})
    (label,), (id_column,) = roles.get("label", [None]), roles.get("row id", [None])
    file, issues = Columns(options, label), fit.label_issues()
    rows = fit.data.rows
    names = rows.index.names
    if "row" in roles:
        file.index = pd.Index(file.read_names(file.table.find(roles["row"][0], "the rows")))
        same = set(file.index) >= set(names)
    else:
        if not source.get("by_position"):
            file.name_rows(id_column)
        same = len(file.index) == len(names) and bool(file.index.isin(names).all())
    if same and label is not None:
        written = file.read_classes(file.table.find(label, "the labels"))[issues.index]
        given = fit.classes.get_indexer(pd.Index(issues["given"]))
        same = bool((match_classes(written.tolist(), fit.classes) == given).all())
    if same and "annotators" in roles and rows.votes is not None:
        for at, name in enumerate(rows.votes.voters):
            written = file.read_classes(file.table.find(name, "the annotators"))[names]
            said = np.maximum(match_classes(written.tolist(), fit.classes) + 1, 0)
            same &= bool((said == rows.votes.table[:, [at]].toarray().ravel()).all())
    if not same:
        raise InputError(
            f"{options.file} does not have the rows and labels of this fit. Pass the file that was "
            "fitted, with the same layout flags. For new rows, use: bayes-decontam score"
        )
    added = pd.concat([issues[["p_wrong"]], _columns(fit.label_probabilities())], axis=1)
    added = added.astype(object).reindex(file.index).infer_objects()
    return _appended(file, added, source, options)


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
    return _appended(file, _columns(found), source, options), verdicts


def _feature(file: Columns, name: str, role: str) -> pd.Series | None:
    cells = file.table.load(file.table.find(name, "the features"))
    return as_feature(cells, file.table.layout) if role == "numeric features" else as_text(cells)


def _columns(found: pd.DataFrame) -> pd.DataFrame:
    table = found.add_prefix("p_true_")
    table.insert(0, "corrected", found.idxmax(axis=1))
    return table


def _appended(
    file: Columns, added: pd.DataFrame, source: dict[str, Any], options: Namespace
) -> pd.DataFrame:
    """The user's columns, but for those that the fit ignored, keep their names; ours give way."""
    ignored = set(map(name_key, source.get("ignored", ())))
    shown = file.matching(options.show, "--show")
    names = [name for name in file.table.names if name in shown or name_key(name) not in ignored]
    if left_out := [name for name in file.table.names if name not in names]:
        print(f"Left out, as the fit ignored them: {listing(left_out, 60)}. --show keeps them.")
    own = file.cells(names).reset_index(drop=True)
    ours = added.rename(columns={name: f"{name} (fit)" for name in own})
    table = pd.concat([own, ours.reset_index(drop=True)], axis=1)
    table.attrs["own_columns"] = names
    return table
