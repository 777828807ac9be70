"""What each command does. Each returns the checks that decide the exit code."""

import json
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import pandas as pd

from bayes_decontam._base.atomic import atomic_files, refuse_overwrite
from bayes_decontam._base.verdicts import Checks, InputError
from bayes_decontam.cli import decision, demo, review, tags, takeaways
from bayes_decontam.cli.added_rows import with_added_rows
from bayes_decontam.cli.audits import (
    check_target,
    hand_out,
    planned,
    quoted,
    say_what_is_held,
    telling_columns,
)
from bayes_decontam.cli.checkers import OWNERS, Checkers
from bayes_decontam.cli.columns import Columns
from bayes_decontam.cli.crowd_table import CrowdTable
from bayes_decontam.cli.input_files import paths_of
from bayes_decontam.cli.selection import Selection
from bayes_decontam.cli.verified_rows import Verified, in_file, with_sheets
from bayes_decontam.data.additions import with_context
from bayes_decontam.data.mending import refuse_mended
from bayes_decontam.inputs.labels import class_position
from bayes_decontam.problems.crowds import decontaminate_crowd
from bayes_decontam.problems.label_noise import decontaminate
from bayes_decontam.report import files
from bayes_decontam.report.contents import SOURCE, source_of
from bayes_decontam.results import agreement, wording
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.results.fit import Fit, load
from bayes_decontam.results.result import Result, require_kind
from bayes_decontam.tables.writing import write_csv
from bayes_decontam.tags.result import TagFit
from bayes_decontam.truth.audit import AuditPlan

_SAVED = "fit.nc"
# The uses of a column that put its cells, or the distinct ones, into a saved fit or its report.
_HELD_ROLES = (
    *("label", "answer", "annotators", "verified", "row id", "row", "annotator", "slices", "pairs"),
    *("text features", "categorical features"),
)


def _fit(options: Namespace) -> Checks:
    _check_request(options)
    if options.tags:
        return _fit_tags(options)
    selection = Selection(options)
    print(selection.describe())
    _check_before_scoring(options, selection)
    verified = in_file(options, selection)
    if options.verified:
        verified = with_sheets(options, selection.labels, Checkers(selection.classes), selection)
    with _results(options) as staging:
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
        if selection.shown_columns:
            fit = replace(
                fit, data=with_context(fit.data, selection.cells(selection.shown_columns))
            )
        plan = _write_new(fit, selection, verified, staging, options)
    return _conclude(fit, plan, options, selection.cells(selection.sheet_columns))


def _fit_tags(options: Namespace) -> Checks:
    with _results(options) as staging:
        fit, file = tags.fitted(options)
        _write(fit, staging, options)
    _announce(fit, options.out)
    if options.audit:
        tags.hand_out(fit, options, options.out / _SAVED, file)
    return fit.check()


def _crowd(options: Namespace) -> Checks:
    _check_request(options)
    table = CrowdTable(options)
    print(table.describe())
    verified = in_file(options, table)
    with _results(options) as staging:
        fit = decontaminate_crowd(
            table.answers,
            classes=options.classes or None,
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
            verified = with_sheets(options, _labels(fit), Checkers(fit.classes), table)
            fit = fit.update(verified.lines, picked=verified.picked)
        if table.shown is not None:
            fit = replace(fit, data=with_context(fit.data, table.shown))
        plan = _write_new(fit, table, verified, staging, options)
    return _conclude(fit, plan, options, pd.DataFrame())


def _audit(options: Namespace) -> Checks:
    check_target(options)
    fit: AboutRows | TagFit = _load(options, (AboutRows, TagFit))
    if isinstance(fit, TagFit):
        tags.hand_out(fit, options, _saved(options.fit))
        return fit.check()
    if not (options.audit or options.audit_width or options.audit_target == "best"):
        if not options.require:
            raise InputError("Pass --rows, --width, --require or --target best.")
        require_kind(fit, Fit, "--require")
        print(found := cast(Fit, fit).decide(options.require, options.require_class))
        if not found.rows_needed:
            return fit.check()
        options = decision.audit_of(options, found.rows_needed)
    hand_out(fit, planned(fit, options), options, _saved(options.fit), pd.DataFrame())
    return fit.check()


def _review(options: Namespace) -> Checks:
    fit: AboutRows | TagFit = _load(options, (AboutRows, TagFit))
    if isinstance(fit, TagFit):
        tags.review(fit, _saved(options.fit).parent, options)
        return fit.check()
    return review.run(fit, _saved(options.fit).parent, telling_columns(fit), options)


def _update(options: Namespace) -> Checks:
    _refuse_overwrite(options)
    earlier: AboutRows | TagFit = _load(options, (AboutRows, TagFit))
    if isinstance(earlier, TagFit):
        with _results(options) as staging:
            _write(tagged := tags.updated(earlier, options), staging, options)
        _announce(tagged, options.out)
        return tagged.check()
    verified = with_sheets(options, _labels(earlier), Checkers(earlier.classes, earlier), None)
    remedy = "This fit was made from the mended labels. Run fit again, with all the sheets."
    refuse_mended(earlier.data, verified.lines, remedy)
    with _results(options) as staging:
        fit = earlier.update(verified.lines, picked=verified.picked)
        fit.idata.attrs[SOURCE] = earlier.idata.attrs.get(SOURCE, "null")
        fit.idata.attrs[OWNERS] = json.dumps(verified.owners)
        _write(fit, staging, options)
    return _conclude(fit, None, options, pd.DataFrame())


def _add(options: Namespace) -> Checks:
    _refuse_overwrite(options)
    earlier: Fit = _load(options, Fit)
    with _results(options) as staging:
        fit = with_added_rows(earlier, options)
        _write(fit, staging, options)
    return _conclude(fit, None, options, pd.DataFrame())


def _correct(options: Namespace) -> Checks:
    _refuse_replacing(options)
    fit = _load(options, (AboutRows, TagFit))
    corrected = tags.corrected if isinstance(fit, TagFit) else takeaways.corrected
    return _hand_over(corrected(fit, options), fit.check(), options)


def _score(options: Namespace) -> Checks:
    _refuse_replacing(options)
    table, verdicts = takeaways.scored(_load(options, Fit), options)
    return _hand_over(table, Checks(verdicts), options)


def _report(options: Namespace) -> Checks:
    path = _saved(options.fit)
    folder = options.out or path.parent
    refuse_overwrite(folder, files.FILES, _remedy(options))
    fit = load(path)
    files.write_report(fit, folder, most_rows=options.most_rows, overwrite=options.overwrite)
    _announce(fit, folder)
    return fit.check()


def _demo(options: Namespace) -> Checks:
    if options.out:
        _refuse_overwrite(options)
    fit = demo.run(options.seed)
    if options.out:
        with _results(options) as staging:
            _write(fit, staging, options)
        print(f"\nOpen {options.out / files.PAGE}.")
    if options.review:
        demo.review(fit, options)
    return fit.check()


COMMANDS: dict[str, Callable[[Namespace], Checks]] = {
    "fit": _fit,
    "crowd": _crowd,
    "correct": _correct,
    "score": _score,
    "audit": _audit,
    "review": _review,
    "update": _update,
    "add": _add,
    "report": _report,
    "demo": _demo,
}


def _check_request(options: Namespace) -> None:
    wants_audit = options.audit or options.audit_width
    details = ("target", "class", "checker", "show_label", "columns", "label_studio")
    if any(getattr(options, f"audit_{name}", None) for name in details) and not wants_audit:
        raise InputError("Say how large an audit to plan, with --audit or --audit-width.")
    check_target(options)
    _refuse_overwrite(options)


def _check_before_scoring(options: Namespace, selection: Selection) -> None:
    """Refuse now what the library could refuse only after minutes of work."""
    if options.audit_target == "compare" and len(selection.arguments.get("predictions", ())) < 2:
        raise InputError("--audit-target compare needs two or more columns in --predictions.")
    if options.audit_target == "slices" and not {"by", "pairs"} & selection.arguments.keys():
        raise InputError("--audit-target slices needs a column in --by.")
    if options.audit_target in ("precision", "recall"):
        class_position(options.audit_class, selection.classes, "--audit-class")
    for label in options.pure:
        class_position(label, selection.classes, "--pure")


def _saved(path: Path) -> Path:
    return path / _SAVED if path.is_dir() else path


def _load(options: Namespace, kind: Any) -> Any:
    result = load(_saved(options.fit))
    require_kind(result, kind, options.command)
    if isinstance(result, TagFit):
        tags.refuse_other_flags(options)
    return result


def _labels(fit: AboutRows) -> pd.Series:
    rows = fit.data.rows
    return pd.Series(pd.Categorical.from_codes(rows.given, fit.classes), rows.index.labelled_names)


def _refuse_replacing(options: Namespace) -> None:
    if options.out.is_dir() or options.out.suffix.lower() != ".csv":
        raise InputError(f"--out must name a CSV file, such as rows.csv, not {options.out}.")
    if options.out.exists() and any(map(options.out.samefile, paths_of(options))):
        raise InputError(f"--out is the file that is read, {options.out}. Name another.")
    if options.out.exists() and not options.overwrite:
        raise InputError(f"{options.out} exists. Name another file, or pass --overwrite.")


def _hand_over(table: pd.DataFrame, checks: Checks, options: Namespace) -> Checks:
    path = options.out
    with atomic_files(path.parent, [path.name], _remedy(options)) as staging:
        write_csv(table, staging / path.name)
    print(f"Wrote {len(table):,} rows to {path}.", *wording.verdict_lines(checks), sep="\n")
    say_what_is_held("It holds", table.attrs["own_columns"])
    return checks


def _remedy(options: Namespace) -> str | None:
    return None if options.overwrite else "--overwrite"


def _refuse_overwrite(options: Namespace) -> None:
    refuse_overwrite(options.out, (_SAVED, *files.FILES), _remedy(options))


def _results(options: Namespace) -> AbstractContextManager[Path]:
    """Entered before the work, which an unwritable folder would waste."""
    return files.replacing(options.out, (_SAVED, *files.FILES), _remedy(options))


def _write_new(
    fit: AboutRows, file: Columns, verified: Verified, folder: Path, options: Namespace
) -> AuditPlan | None:
    source = file.source()
    shown = () if fit.data.context is None else fit.data.context.columns
    ignored = file.matching(options.ignore, "--ignore")
    source["ignored"] = [name for name in ignored if name in file.free and name not in shown]
    if file.table.index is not None and options.id is None:
        source["by_position"] = file.index.equals(pd.RangeIndex(file.table.n_rows))
    fit.idata.attrs[SOURCE] = json.dumps(source)
    fit.idata.attrs[OWNERS] = json.dumps(verified.owners)
    plan = planned(fit, options) if options.audit or options.audit_width else None
    _write(fit, folder, options, plan)
    return plan


def _conclude(
    fit: AboutRows, plan: AuditPlan | None, options: Namespace, cells: pd.DataFrame
) -> Checks:
    folder = options.out
    _announce(fit, folder)
    if options.require:
        found = decision.written(options)
        print(f"\n{found['message']}")
        if found["rows_needed"] and plan is None:
            options = decision.audit_of(options, found["rows_needed"])
            plan = planned(fit, options)
    if plan is not None:
        hand_out(fit, plan, options, folder / _SAVED, cells)
    elif not fit.data.n_verified:
        print(f"To narrow the interval: bayes-decontam audit {quoted(folder)} --rows 200")
    return fit.check()


def _write(fit: Result, folder: Path, options: Namespace, plan: AuditPlan | None = None) -> None:
    fit.save(folder / _SAVED)
    asked = options.require, options.require_class
    found = fit.decide(*asked) if options.require and isinstance(fit, Fit) else None
    files.write_report(fit, folder, plan=plan, decision=found, most_rows=options.most_rows)


def _announce(fit: Result, folder: Path) -> None:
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
    if isinstance(fit, AboutRows):
        if len(fit.conflicts()):
            print(f"{folder / 'conflicts.csv'} lists the rows on which the checkers disagree.")
        roles = source_of(fit).get("columns", {})
        held = [name for role in _HELD_ROLES for name in roles.get(role, ())]
        shown = () if fit.data.context is None else fit.data.context.columns
        say_what_is_held("The outputs hold", [*held, *shown])
