"""What each command does. Each returns its fit, whose checks decide the exit code."""

import json
import shlex
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import pandas as pd

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.cli import demo
from bayes_decontam.cli.selection import Selection
from bayes_decontam.inputs.labels import class_position
from bayes_decontam.problems.label_noise import decontaminate
from bayes_decontam.report import files
from bayes_decontam.report.contents import SOURCE
from bayes_decontam.report.markup import is_identified
from bayes_decontam.results.fit import Fit, load
from bayes_decontam.tables.audit_sheet import read_sheets, write_sheet
from bayes_decontam.truth.audit import AuditPlan, Target

_SAVED = "fit.nc"


def _fit(options: Namespace) -> Fit:
    wants_audit = bool(options.audit or options.audit_width)
    if (options.audit_target or options.audit_columns) and not wants_audit:
        raise InputError("Say how large an audit to plan, with --audit or --audit-width.")
    _refuse_overwrite(options)
    selection = Selection(options)
    print(selection.describe())
    _check_before_scoring(options, selection)
    verified = _verified(options, selection.labels, selection.classes) if options.verified else None
    with _results(options.out) as staging:
        fit = decontaminate(
            selection.labels,
            **selection.arguments,
            verified=verified,
            support=options.support,
            noise=options.noise,
            pure=options.pure,
            draws=options.draws,
            chains=options.chains,
            random_seed=options.seed,
        )
        fit.idata.attrs[SOURCE] = json.dumps(selection.source())
        plan = _plan(fit, options) if wants_audit else None
        _write(fit, staging, options, plan)
    _announce(fit, options.out)
    if plan is not None:
        _hand_out(plan, options.out, options.out / _SAVED, selection.for_sheet(plan.rows))
    elif not fit.data.n_verified:
        print(f"To narrow the range: bayes-decontam audit {_quoted(options.out)} --rows 200")
    return fit


def _audit(options: Namespace) -> Fit:
    path = _saved(options.fit)
    fit = load(path)
    _hand_out(_plan(fit, options), options.out or path.parent, path, pd.DataFrame())
    return fit


def _update(options: Namespace) -> Fit:
    _refuse_overwrite(options)
    earlier = load(_saved(options.fit))
    rows = earlier.data.require_rows("Using verified rows")
    labels = pd.Categorical.from_codes(rows.given, earlier.classes)
    verified = _verified(options, pd.Series(labels, rows.index.labelled_names), earlier.classes)
    with _results(options.out) as staging:
        fit = earlier.update(verified)
        fit.idata.attrs[SOURCE] = earlier.idata.attrs.get(SOURCE, "null")
        _write(fit, staging, options)
    _announce(fit, options.out)
    return fit


def _report(options: Namespace) -> Fit:
    path = _saved(options.fit)
    folder = options.out or path.parent
    if not options.overwrite:
        files.refuse_overwrite(folder, files.FILES, "--overwrite")
    fit = load(path)
    files.write_report(fit, folder, most_rows=options.most_rows, overwrite=True)
    _announce(fit, folder)
    return fit


def _demo(options: Namespace) -> Fit:
    if options.out:
        _refuse_overwrite(options)
    fit = demo.run(options.seed)
    if options.out:
        with _results(options.out) as staging:
            _write(fit, staging, options)
        print(f"\nOpen {options.out / files.PAGE}.")
    return fit


COMMANDS: dict[str, Callable[[Namespace], Fit]] = {
    "fit": _fit,
    "audit": _audit,
    "update": _update,
    "report": _report,
    "demo": _demo,
}


def _check_before_scoring(options: Namespace, selection: Selection) -> None:
    """Refuse now what the library could refuse only after minutes of work."""
    if options.audit_target == "compare" and len(selection.arguments.get("predictions", ())) < 2:
        raise InputError("--audit-target compare needs two or more columns in --predictions.")
    for label in options.pure:
        class_position(label, selection.classes, "--pure")


def _saved(path: Path) -> Path:
    return path / _SAVED if path.is_dir() else path


def _refuse_overwrite(options: Namespace) -> None:
    if not options.overwrite:
        files.refuse_overwrite(options.out, (_SAVED, *files.FILES), "--overwrite")


def _results(folder: Path) -> AbstractContextManager[Path]:
    """Entered before the work, which an unwritable folder would waste."""
    return files.replacing(folder, (_SAVED, *files.FILES))


def _write(fit: Fit, folder: Path, options: Namespace, plan: AuditPlan | None = None) -> None:
    fit.save(folder / _SAVED)
    files.write_report(fit, folder, plan=plan, most_rows=options.most_rows)


def _announce(fit: Fit, folder: Path) -> None:
    print(f"\n{fit}")
    risks = json.loads((folder / files.JSON).read_text(encoding="utf-8"))["risks"]
    if risks and is_identified(fit):
        spans = "{lower:.1%} to {upper:.1%}"
        if fit.noise == "class-conditional":
            spans += "; hard cases {hard_cases_lower:.1%} to {hard_cases_upper:.1%}"
        form = "  {classifier}: {mean:.1%} (" + spans + "); {naive:.1%} against the labels"
        lines = (form.format_map(line) for line in risks if line["quantity"] == "accuracy")
        print("\nTrue accuracy:", *lines, sep="\n")
    print(f"\nOpen {folder / files.PAGE}. Tables and JSON lie beside it.")


def _verified(options: Namespace, labels: pd.Series, classes: pd.Index) -> pd.Series:
    verified, notes = read_sheets(
        options.verified, labels, classes=classes, encoding=options.verified_encoding
    )
    print(*notes, sep="\n")
    return verified


def _plan(fit: Fit, options: Namespace) -> AuditPlan:
    target: Target = options.audit_target or "noise_rate"
    return fit.plan_audit(options.audit, width=options.audit_width, target=target)


def _hand_out(plan: AuditPlan, folder: Path, saved: Path, context: pd.DataFrame) -> None:
    print(f"\n{plan.message}")
    if plan.status != "planned":
        print("No sheet was written.")
        return
    sheet = plan.sheet()
    taken = {name: f"{name} (file)" for name in context if str(name).casefold() in sheet}
    path = write_sheet(pd.concat([sheet, context.rename(columns=taken)], axis=1), folder)
    print(
        f"Fill in the column 'true' of {path}, for right labels as well as wrong ones. Then run:\n"
        f"  bayes-decontam update {_quoted(saved)} --verified {_quoted(path)} --out DIR"
    )


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))
