"""What a command leaves: its files, its printout, and the outcome behind its exit code."""

import json
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import pandas as pd

from bayes_decontam._base.atomic import atomic_files, refuse_overwrite
from bayes_decontam._base.verdicts import Checks, InputError, count
from bayes_decontam.cli import audits
from bayes_decontam.cli.audits import quoted, say_what_is_held
from bayes_decontam.cli.columns import Columns
from bayes_decontam.cli.input_files import paths_of
from bayes_decontam.data.additions import with_context
from bayes_decontam.report import files
from bayes_decontam.report.contents import SOURCE, OfRows, source_of
from bayes_decontam.results import agreement, wording
from bayes_decontam.results.fit import Fit
from bayes_decontam.results.result import Result
from bayes_decontam.tables.writing import write_csv
from bayes_decontam.truth.requirements import Decision

SAVED = "fit.nc"
# The uses of a column that put its cells, or the distinct ones, into a saved fit or its report.
_HELD_ROLES = (
    *("label", "answer", "annotators", "verified", "row id", "row", "annotator", "slices", "pairs"),
    *("tags", "text features", "categorical features"),
)


class Outcome(NamedTuple):
    """The checks of the result, and the answer to any ``--require``."""

    checks: Checks
    decision: Decision | None = None


def publish(
    work: Callable[[], OfRows], options: Namespace, cells: pd.DataFrame | None = None
) -> Outcome:
    """Make a fit, write its results, and hand out any audit, with the file's own `cells`."""
    folder = options.out
    with results(options) as staging:
        fit = work()
        plan = audits.planned(fit, options) if options.audit or options.audit_width else None
        decision = audits.decided(fit, options) if options.require else None
        write(fit, staging, options, plan=plan, decision=decision)
    announce(fit, folder)
    if decision is not None:
        print(f"\n{decision}")
        if decision.rows_needed and plan is None:
            plan = audits.planned(fit, options, decision.rows_needed)
    if plan is not None:
        audits.hand_out(fit, plan, options, folder / SAVED, cells)
    elif not fit.data.n_verified:
        print(f"To narrow the interval: bayes-decontam audit {quoted(folder)} --rows 200")
    return Outcome(fit.check(), decision)


def with_source[T: OfRows](
    fit: T, file: Columns, shown: pd.DataFrame | None, options: Namespace
) -> T:
    """The fit with the record of its file, and the start of any `shown` columns."""
    if shown is not None and shown.shape[1]:
        fit = replace(cast(Any, fit), data=with_context(fit.data, shown, fit._index))
    source, kept = file.source(), () if fit.data.context is None else fit.data.context.columns
    ignored = file.matching(options.ignore, "--ignore")
    source["ignored"] = [name for name in ignored if name in file.free and name not in kept]
    if file.table.index is not None and options.id is None:
        source["by_position"] = file.index.equals(pd.RangeIndex(file.table.n_rows))
    fit.idata.attrs[SOURCE] = json.dumps(source)
    return fit


def write(fit: Result, folder: Path, options: Namespace, **parts: Any) -> None:
    """Save the fit beside its report, which has any further `parts`."""
    fit.save(folder / SAVED)
    files.write_report(fit, folder, most_rows=options.most_rows, **parts)


def announce(fit: Result, folder: Path) -> None:
    print(f"\n{fit}")
    document = json.loads((folder / files.JSON).read_text(encoding="utf-8"))
    risks = document["risks"]
    if risks and isinstance(fit, Fit) and not fit.data.prior_only:
        form = "  {classifier}: {lower:.1%} to {upper:.1%}; {naive:.1%} against the labels"
        lines = (form.format_map(line) for line in risks if line["quantity"] == "accuracy")
        print("\nTrue accuracy:", *lines, sep="\n")
    if overall := agreement.in_words(document["agreement"]):
        print("", *overall, sep="\n")
    print(f"\nOpen {folder / files.PAGE}. Tables and JSON lie beside it.")
    if isinstance(fit, OfRows):
        if len(fit.conflicts()):
            print(f"{folder / 'conflicts.csv'} lists the rows on which the checkers disagree.")
        roles = source_of(fit).get("columns", {})
        held = [name for role in _HELD_ROLES for name in roles.get(role, ())]
        shown = () if fit.data.context is None else fit.data.context.columns
        say_what_is_held("The outputs hold", [*held, *shown])


def results(options: Namespace) -> AbstractContextManager[Path]:
    """Entered before the work, which an unwritable folder would waste."""
    return files.replacing(options.out, (SAVED, *files.FILES), remedy(options))


def remedy(options: Namespace) -> str | None:
    return None if options.overwrite else "--overwrite"


def refuse_earlier(options: Namespace) -> None:
    refuse_overwrite(options.out, (SAVED, *files.FILES), remedy(options))


def refuse_replacing(options: Namespace) -> None:
    if options.out.is_dir() or options.out.suffix.lower() != ".csv":
        raise InputError(f"--out must name a CSV file, such as rows.csv, not {options.out}.")
    if options.out.exists() and any(map(options.out.samefile, paths_of(options))):
        raise InputError(f"--out is the file that is read, {options.out}. Name another.")
    if options.out.exists() and not options.overwrite:
        raise InputError(f"{options.out} exists. Name another file, or pass --overwrite.")


def hand_over(table: pd.DataFrame, checks: Checks, options: Namespace) -> Outcome:
    path = options.out
    with atomic_files(path.parent, [path.name], remedy(options)) as staging:
        write_csv(table, staging / path.name)
    wrote = f"Wrote {count(len(table), 'row')} to {path}."
    print(wrote, *wording.verdict_lines(checks), sep="\n")
    say_what_is_held("It holds", table.attrs["own_columns"])
    return Outcome(checks)
