"""The commands' own steps, where a row has one label or a crowd's answers."""

import json
from argparse import Namespace
from typing import Any

import pandas as pd

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.cli.audits import aim_of, check_width
from bayes_decontam.cli.checkers import OWNERS, Checkers
from bayes_decontam.cli.crowd_table import CrowdTable
from bayes_decontam.cli.outputs import Outcome, publish, with_source
from bayes_decontam.cli.selection import Selection
from bayes_decontam.cli.takeaways import added_to_file as added_to_file
from bayes_decontam.cli.takeaways import fitted_file as fitted_file
from bayes_decontam.cli.verified_rows import in_file, with_sheets
from bayes_decontam.data.mending import refuse_mended
from bayes_decontam.inputs.labels import class_position
from bayes_decontam.problems.crowds import decontaminate_crowd
from bayes_decontam.problems.label_noise import decontaminate
from bayes_decontam.report.contents import SOURCE
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.review.cards import Cards
from bayes_decontam.review.session import Session
from bayes_decontam.truth.aims import OF_SCORES


def fit(options: Namespace) -> Outcome:
    """The command ``fit``."""
    selection = Selection(options)
    print(selection.describe())
    _check_before_scoring(options, selection)
    verified = in_file(options, selection)
    if options.verified:
        verified = with_sheets(options, selection.labels, Checkers(selection.classes), selection)

    def work() -> AboutRows:
        fit = decontaminate(
            selection.labels if selection.labelled else None,
            **selection.arguments,
            verified=verified.lines,
            picked=verified.picked,
            support=options.support,
            noise=options.noise,
            pure=options.pure,
            draws=options.draws,
            chains=options.chains,
            random_seed=options.seed,
        )
        fit.idata.attrs[OWNERS] = json.dumps(verified.owners)
        return with_source(fit, selection, selection.cells(selection.shown_columns), options)

    return publish(work, options, selection.cells(selection.sheet_columns))


def crowd(options: Namespace) -> Outcome:
    """The command ``crowd``."""
    table = CrowdTable(options)
    print(table.describe())

    def work() -> AboutRows:
        verified = in_file(options, table)
        fit = decontaminate_crowd(
            table.answers,
            classes=options.classes or None,
            ordered=options.ordered or options.ordered is not None,
            groups=table.groups,
            # Sheets are checked against the majority, and then joined with the column.
            verified=None if options.verified else verified.lines,
            picked=options.picked,
            noise=options.noise,
            draws=options.draws,
            chains=options.chains,
            random_seed=options.seed,
        )
        if options.verified:
            verified = with_sheets(options, _labels(fit), Checkers(fit.classes), table, fit.data)
            fit = fit.update(verified.lines, picked=verified.picked)
        fit.idata.attrs[OWNERS] = json.dumps(verified.owners)
        return with_source(fit, table, table.shown, options)

    return publish(work, options)


def update(earlier: AboutRows, options: Namespace) -> Outcome:
    """The command ``update``."""
    checkers = Checkers(earlier.classes, earlier)
    verified = with_sheets(options, _labels(earlier), checkers, None, earlier.data)
    remedy = "This fit was made from the mended labels. Run fit again, with all the sheets."
    refuse_mended(earlier.data, verified.lines, remedy)

    def work() -> AboutRows:
        fit = earlier.update(verified.lines, picked=verified.picked)
        fit.idata.attrs[SOURCE] = earlier.idata.attrs.get(SOURCE, "null")
        fit.idata.attrs[OWNERS] = json.dumps(verified.owners)
        return fit

    return publish(work, options)


def session(fit: AboutRows, options: Namespace, **review: Any) -> Session:
    """A review, with what `review.arguments` gave."""
    shown = {name: review.pop(name) for name in ("table", "media", "columns", "telling")}
    review |= aim_of(fit, options, options.target, options.true_class, options.require)._asdict()
    return Session(fit, Cards(fit.data, **shown), n=options.rows, width=options.width, **review)


def _check_before_scoring(options: Namespace, selection: Selection) -> None:
    """Refuse now what the library could refuse only after minutes of work."""
    of_scores = options.audit_target in OF_SCORES or bool(options.require)
    check_width(options, of_scores or selection.classes.empty)
    if options.audit_target == "compare" and len(selection.arguments.get("predictions", ())) < 2:
        raise InputError("--audit-target compare needs two or more columns in --predictions.")
    if options.audit_target == "slices" and not {"by", "pairs"} & selection.arguments.keys():
        raise InputError("--audit-target slices needs a column in --by.")
    if options.audit_target in ("precision", "recall"):
        class_position(options.audit_class, selection.classes, "--audit-class")
    for label in options.pure:
        class_position(label, selection.classes, "--pure")


def _labels(fit: AboutRows) -> pd.Series:
    rows = fit.data.rows
    return pd.Series(pd.Categorical.from_codes(rows.given, fit.classes), rows.index.labelled_names)
