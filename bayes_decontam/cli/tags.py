"""The commands, for a file whose rows have several tags."""

import json
import re
import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.cli.columns import Columns
from bayes_decontam.cli.review import host
from bayes_decontam.inputs.columns import column_roles
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.report.contents import SOURCE, source_of
from bayes_decontam.review.tags import TagSession, with_tags
from bayes_decontam.tables import Layout, read_table
from bayes_decontam.tables.audit_sheet import write_sheet
from bayes_decontam.tables.values import as_feature, as_text, regions
from bayes_decontam.tags.fit import decontaminate_tags
from bayes_decontam.tags.reading import read_tags
from bayes_decontam.tags.result import TagFit

_TRUE, _CORRECTED = "true_", ("corrected_", "p_true_", "p_wrong")
# The flags that have no meaning for tags, by the name of their option.
_REFUSED = (
    *("label", "categorical", "predictions", "groups", "sample_weight", "frequencies", "votes"),
    *("ratings", "pairs", "by", "ordered", "pure", "require", "verified_column", "systems"),
    *("audit_width", "audit_target", "audit_class", "audit_checker", "audit_show_label"),
    *("audit_label_studio", "audit_columns", "width", "true_class"),
)


def refuse_other_flags(options: Namespace) -> None:
    """None may be ignored in silence."""
    used = [name for name in _REFUSED if getattr(options, name, None)]
    usual = {"noise": "auto", "support": "auto", "target": "noise_rate"}
    used += [name for name, value in usual.items() if getattr(options, name, value) != value]
    if used:
        short = (n.removeprefix("audit_") if options.command == "audit" else n for n in used)
        flags = ", ".join("--" + name.replace("true_", "").replace("_", "-") for name in short)
        raise InputError(f"{flags} cannot be used with tags. Leave that out.")


def fitted(options: Namespace) -> tuple[TagFit, Columns]:
    """The fit, with the record of its file."""
    refuse_other_flags(options)
    file = Columns(options, None)
    file.name_rows(options.id)
    names = [file.claim(name, "--tags", "tags") for name in file.matching(options.tags, "--tags")]
    table, index = read_tags(_tags(file, names), options.classes or None)
    ignored = file.matching(options.ignore, "--ignore")
    unused = {*ignored, *file.table.bookkeeping, *file.table.answers, *file.table.row_names}
    chosen = file.matching(options.columns, "--columns") or file.free
    # An earlier fit's guesses are no evidence.
    guesses = [n for n in file.free if n.startswith(_CORRECTED)] * ("p_wrong" in file.free)
    chosen = [name for name in chosen if name not in unused and name not in guesses]
    evidence = _scores(file, chosen, table.columns) if options.scores else _features(file, chosen)
    shown = file.matching(options.show, "--show") or file.roles.get("text features", [])
    print(file.describe(), f"Found the tags {listing(table.columns, 30)}.", sep="\n")
    fit = decontaminate_tags(
        table,
        **evidence,
        verified=_sheets(options, index, table.columns) if options.verified else None,
        picked=options.picked,
        draws=options.draws,
        chains=options.chains,
        random_seed=options.seed,
    )
    source = file.source() | {"ignored": [n for n in ignored if n not in shown], "shown": shown}
    fit.idata.attrs[SOURCE] = json.dumps(source)
    return fit, file


def updated(fit: TagFit, options: Namespace) -> TagFit:
    """With the answers on the sheets."""
    if options.picked == "true-class":
        raise InputError("For rows picked by their true tags, pass the sheets to fit instead.")
    return fit.update(_sheets(options, fit._index, fit.tags))


def hand_out(fit: TagFit, options: Namespace, saved: Path, file: Columns | None = None) -> None:
    """Write a blind sheet with a column for each tag, and any text of the `file`."""
    if not options.audit:
        raise InputError("An audit of tags aims at no width. Say how many rows, with --rows.")
    plan = fit.plan_audit(options.audit)
    sheet = plan.sheet().add_prefix(_TRUE)
    if file is not None:
        text = file.cells(source_of(fit)["shown"]).loc[plan.rows]
        sheet = pd.concat([text.add_prefix("file_"), sheet], axis=1)
    path = write_sheet(sheet.reset_index(names="row"), options.out or saved.parent)
    saved_at, sheet_at = shlex.quote(str(saved)), shlex.quote(str(path))
    print(f"\n{plan} Write 1 or 0 in {path}, or leave a cell blank. Then run:")
    print(f"  bayes-decontam update {saved_at} --verified {sheet_at} --out DIR")


def corrected(fit: TagFit, options: Namespace) -> pd.DataFrame:
    """The fitted file, with its corrected tags."""
    own = _fitted_table(fit, options)
    table = with_tags(own, fit)
    table.attrs["own_columns"] = list(own)
    return table


def review(fit: TagFit, folder: Path, options: Namespace) -> None:
    """Serve a review of the fitted file."""
    table, roles = _fitted_table(fit, options), source_of(fit).get("columns", {})
    shown = [name for name in table if name_key(str(name)) in map(name_key, options.show)]
    if lacking := [
        name for name in options.show if name_key(name) not in map(name_key, map(str, shown))
    ]:
        raise InputError(f"--show names {listing(lacking)}, but the file has {listing(table, 30)}.")
    session = TagSession(
        fit,
        table,
        options.answers or folder / "review.csv",
        shown or None,
        options.media or options.file.parent,
        n=options.rows or 50,
        telling=[*roles.get("tags", ()), *roles.get("scores", ())],
        corrected=lambda new: with_tags(table, new),
        job="mend" if options.mend else "measure",
        checker=options.checker,
    )
    host(session, options)


def _tags(file: Columns, names: list[str]) -> pd.DataFrame | pd.Series:
    cells = file.cells(names)
    if len(names) > 1:
        return cells
    if regions(cells[names[0]]).size:
        raise InputError(f"The column {names[0]!r} holds boxes or spans. Name one with tags.")
    return cells if cells[names[0]].astype(str).isin(["0", "1"]).all() else cells[names[0]]


def _features(file: Columns, names: list[str]) -> dict[str, Any]:
    found = {name: as_feature(file.table.load(name), file.table.layout) for name in names}
    table = pd.DataFrame({name: own for name, own in found.items() if own is not None})
    for name, role in column_roles(table).items() if table.shape[1] else ():
        file.roles[f"{role} features"].append(name)
    return {"features": table.set_axis(file.index)} if table.shape[1] else {}


def _scores(file: Columns, names: list[str], tags: pd.Index) -> dict[str, Any]:
    """A column's name ends in its tag, as p_cat does, and the longest such tag is meant."""
    found = {}
    for name in names:
        fits = [tag for tag in tags if re.search(_ending(tag), name_key(name))]
        if not fits or (tag := max(fits, key=lambda each: len(str(each)))) in found:
            raise InputError(
                f"With --scores, each other column is named after a tag of its own, as p_{tags[0]} "
                f"is, but {name!r} is not. Name the scores with --columns."
            )
        found[tag] = file.read_numbers(file.claim(name, "--scores", "scores"))
    return {"scores": pd.DataFrame(found, file.index)}


def _ending(tag: Any) -> str:
    return rf"(?<![^\W_]){re.escape(name_key(str(tag)))}$"


def _sheets(options: Namespace, index: RowIndex, tags: pd.Index) -> pd.DataFrame:
    names, sheets = {str(name): name for name in index.names}, []
    for path in options.verified:
        table = read_table(path, Layout(encoding=options.verified_encoding), expected="row")
        rows = as_text(table.load(table.find("row", "the rows"))).str.removeprefix("'")
        own = {n.removeprefix(_TRUE): table.load(n) for n in table.names if n.startswith(_TRUE)}
        if not own:
            raise InputError(
                f"{path} has no column such as {_TRUE}{tags[0]}. Pass a sheet that the command "
                "audit wrote. A review leaves its own fit.nc when you finish it."
            )
        sheets.append(pd.DataFrame(own).set_axis([names.get(row, row) for row in rows]))
    return pd.concat(sheets)


def _fitted_table(fit: TagFit, options: Namespace) -> pd.DataFrame:
    source = source_of(fit)
    roles, file = source.get("columns", {}), Columns(options, None)
    file.name_rows(roles.get("row id", [None])[0])
    same = len(file.index) == len(fit._index.names) and fit._index.names.isin(file.index).all()
    if same and "tags" in roles:
        names = [file.table.find(name, "the tags") for name in roles["tags"]]
        given, _ = read_tags(_tags(file, names), fit.tags)
        same = (given.loc[fit._index.names].to_numpy() == fit._given).all()
    if not same:
        raise InputError(
            f"{file.table.path} does not have the rows and tags of this fit. Pass the file that "
            "was fitted, with the same layout flags."
        )
    hidden = set(map(name_key, source.get("ignored", ()))) - set(map(name_key, options.show))
    return file.cells(n for n in file.table.names if name_key(n) not in hidden).loc[
        fit._index.names
    ]
