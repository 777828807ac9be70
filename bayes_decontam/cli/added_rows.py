"""The files of ``add``, read as those of the fit were."""

import json
from argparse import Namespace
from dataclasses import replace
from typing import Any

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.cli.arguments import build_parser
from bayes_decontam.cli.checkers import OWNERS
from bayes_decontam.cli.selection import Selection
from bayes_decontam.data.additions import with_context
from bayes_decontam.report.contents import SOURCE, source_of
from bayes_decontam.results.fit import Fit

_FLAGS = {"label": "label", "row id": "id", "slices": "by", "groups": "groups"}


def with_added_rows(earlier: Fit, options: Namespace) -> Fit:
    """The fit of the earlier rows and those of the files."""
    file, source = _new_rows(earlier, options)
    print(file.describe())
    given: dict[str, Any] = {
        name: file.arguments.get(name) for name in ("by", "groups", "votes", "ratings", "pairs")
    }
    labels = file.labels if file.labelled else None
    fit = earlier.extend(labels, verified=file.verified, random_seed=0, **given)
    if (context := fit.data.context) is not None:
        # The new rows come last, under their own names or numbered on.
        new = file.cells(file.shown_columns).set_axis(fit.data.rows.index.names[-len(file.index) :])
        cells = context.set_axis(fit.data.rows.index.labelled_names).astype("str")
        cells = cells.reindex(fit.data.rows.index.names).fillna(new.astype("str"))
        fit = replace(fit, data=with_context(fit.data, cells))
    fit.idata.attrs[SOURCE] = json.dumps(source)
    fit.idata.attrs[OWNERS] = earlier.idata.attrs.get(OWNERS, "{}")
    return fit


def _new_rows(fit: Fit, options: Namespace) -> tuple[Selection, dict[str, Any]]:
    """The new rows, and the record of the input for the fit that has them too."""
    source = source_of(fit)
    if not (roles := source.get("columns")):
        raise InputError("This fit was not made from a file. Add to it in Python, with fit.extend.")
    if fit.data.scored:
        raise InputError(
            "Rows cannot be added to a fit that has features or scores. Run fit with all the "
            "files, or make the first fit with --ignore '*'."
        )
    flags = build_parser().parse_args(["fit", "FILE", "--out", "DIR"])
    stated = {name: own for name, own in vars(options).items() if own != getattr(flags, name, None)}
    vars(flags).update(source.get("layout", {}) | stated)
    vars(flags).update({flag: roles[role][0] for role, flag in _FLAGS.items() if role in roles})
    flags.pairs = roles.get("pairs")
    names = fit.data.rows.index.names
    file = Selection(flags, like=source, taken=names if "row id" in roles else ())
    if file.systems.keys() & source.get("files", {}).keys():
        raise InputError(f"The fit holds {file.table.path} or part of it already. Pass new files.")
    if (judge := file.source().get("judge")) != source.get("judge"):
        raise InputError(
            f"The new rows were judged by {listing([judge])}, and the fit's by "
            f"{listing([source.get('judge')])}. Run fit with all the files."
        )
    files = source.get("files", {}) | dict(file.systems)
    notes = [*source.get("notes", ()), *file.notes]
    name = f"{source['file']}, {file.table.path.name}"
    return file, source | {"file": name, "files": files, "notes": notes, "extended": True}
