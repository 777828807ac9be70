"""An audit from the command line: its plan, its sheet, and what to run next."""

import shlex
from argparse import Namespace
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, cast

import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.cli.checkers import Checkers
from bayes_decontam.cli.columns import ADDED_ROLE
from bayes_decontam.cli.flags import OF_ONE_CLASS
from bayes_decontam.data.picking import sheet_key
from bayes_decontam.inputs.labels import class_position
from bayes_decontam.inputs.spelling import good_class
from bayes_decontam.report.contents import OfRows, source_of
from bayes_decontam.report.suspects import beside
from bayes_decontam.results.fit import Fit
from bayes_decontam.results.result import require_kind
from bayes_decontam.tables.audit_sheet import free_path, write_sheet
from bayes_decontam.tables.audit_tasks import write_tasks
from bayes_decontam.tags.result import TagFit, TagPlan
from bayes_decontam.truth.aims import OF_SCORES, Aim, Target
from bayes_decontam.truth.audit import AuditPlan
from bayes_decontam.truth.requirements import Decision

_TELLING_ROLES = (
    "label",
    "tags",
    "scores",
    "predictions",
    "votes",
    "ratings",
    "verified",
    ADDED_ROLE,
)


def check_target(options: Namespace) -> None:
    flag = "--" if options.command == "audit" else "--audit-"
    named = options.audit_class is not None
    if (options.audit_target in OF_ONE_CLASS) != named and options.audit_target not in OF_SCORES:
        raise InputError(
            f"{flag}class and {flag}target {', '.join(OF_ONE_CLASS[:-1])} or {OF_ONE_CLASS[-1]} "
            "go together. Pass both, or neither."
        )
    if options.command == "audit" and options.require and options.audit_target:
        raise InputError("An audit aims at --require or at a --target. Pass one of them.")
    if options.audit_target == "second-look" and options.audit is None:
        size = "--rows" if options.command == "audit" else "--audit"
        raise InputError(f"A second look aims at no width. Say how many rows, with {size}.")


def check_width(options: Namespace, of_scores: bool) -> None:
    """Five points, written as 5, would seem to be met already."""
    if (options.audit_width or 0) >= 1 and not of_scores:
        raise InputError(
            "This width is a share between 0 and 1. Write 5 points as 0.05, or for a mean grade, "
            "make the target 'scores'."
        )


def score_class(fit: OfRows, options: Namespace) -> str | None:
    """The class whose share a requirement or the best system is about, unless that is plain."""
    data = fit.data
    plain = data.grades is not None or data.systems is not None
    if options.require_class is None and not plain and good_class(data.classes) is None:
        raise InputError(
            f"Pass --require-class with the class whose share is the score, one of "
            f"{listing(data.classes)}. For a mean grade, fit with --ordered."
        )
    return cast(str | None, options.require_class)


def aim_of(fit: OfRows, options: Namespace, target: Target, true_class: Any, require: Any) -> Aim:
    if true_class is None and (require or target in OF_SCORES):
        true_class = score_class(fit, options)
    return Aim(target, true_class, require or None)


def _checker(options: Namespace) -> str | None:
    """A second look needs a name, or its answers could pass for a copy of the first."""
    return options.audit_checker or ("second" if options.audit_target == "second-look" else None)


def decided(fit: OfRows, options: Namespace) -> Decision:
    require_kind(fit, Fit, "--require")
    return cast(Fit, fit).decide(options.require, score_class(fit, options))


def planned(fit: OfRows, options: Namespace, n_rows: int | None = None) -> AuditPlan | TagPlan:
    """The audit that the flags ask for, or one of `n_rows` that should settle ``--require``."""
    if isinstance(fit, TagFit):
        return fit.plan_audit(options.audit)
    if options.audit_class is not None:
        class_position(options.audit_class, fit.true_classes, "the audit's class")
    checker = _checker(options)
    # Only an audit that has no target of its own aims at the requirements.
    require = None if options.audit_target else options.require
    aim = aim_of(fit, options, options.audit_target or "noise_rate", options.audit_class, require)
    check_width(options, aim.span(fit.data) is not None)
    return fit.plan_audit(
        n_rows or options.audit,
        width=options.audit_width,
        **aim._asdict(),
        checker=checker and Checkers(fit.classes, fit).spelling(checker),
    )


def hand_out(
    fit: OfRows,
    plan: AuditPlan | TagPlan,
    options: Namespace,
    saved: Path,
    cells: pd.DataFrame | None = None,
) -> None:
    """Write the sheet, with the file's own `cells`, or else the text that the fit kept."""
    print(f"\n{plan.message}")
    if plan.status != "planned":
        print("No sheet was written.")
        return
    context = fit.data.context
    if cells is not None and cells.shape[1]:
        context = cells.loc[plan.rows]
    elif context is not None:
        context = context.iloc[fit._index.locate(plan.rows)]
        if not options.audit_show_label:
            context = context.drop(columns=telling_columns(fit), errors="ignore")
    sheet = plan.sheet(blind=False).assign(checker=_checker(options))
    sheet["key"] = list(map(partial(sheet_key, fit.data), sheet["row"], sheet["given"]))
    unused = ["given"] * (not options.audit_show_label) + ["checker"] * (not _checker(options))
    folder = options.out or saved.parent
    if options.audit_label_studio:
        path, filled = free_path(folder, ".json"), "EXPORT"
        write_tasks(sheet.drop(columns=unused), context, fit.data.true_classes, path)
        task = (
            f"In Label Studio, paste {path.with_suffix('.xml')} as a project's labelling "
            f"configuration,\nimport {path}, and export the answers as JSON or CSV."
        )
    else:
        # Dropped last, so that no column of the user's keeps a name that a sheet is read by.
        path = write_sheet(beside(sheet, context).drop(columns=unused), folder)
        columns = "the column 'true'" if "true" in sheet else "1 or 0 in the columns 'true_...'"
        task = f'Fill in {columns} of {path} for each row, or write "can\'t tell".'
        filled = quoted(path)
    if context is None or context.columns.empty:
        hint = " To put their text on it, fit with --show COLUMN."
        print("The sheet only names the rows." + hint * isinstance(fit, Fit | TagFit))
    else:
        say_what_is_held("The sheet holds", context.columns)
    print(f"{task} Then run:")
    asked = "".join(f" --require {shlex.quote(each)}" for each in options.require)
    if options.require_class:
        asked += f" --require-class {shlex.quote(options.require_class)}"
    print(f"  bayes-decontam update {quoted(saved)} --verified {filled} --out DIR{asked}")
    if isinstance(plan, AuditPlan) and plan.target not in ("second-look", "best", "decision"):
        aim = f" --target {plan.target}" * (options.audit_target not in (None, "noise_rate"))
        named = options.audit_class or (plan.target == "scores" and options.require_class)
        aim += f" --class {shlex.quote(named)}" if named else ""
        print(
            "You may stop after any line, as they are in random order. Update, plan again, and end "
            "once\nthe width is met:\n"
            f"  bayes-decontam audit DIR --width {options.audit_width or 'WIDTH'}{aim}"
        )


def telling_columns(fit: OfRows) -> list[str]:
    """Those that would tell a checker what others took a row for."""
    source = source_of(fit)
    roles = source.get("columns", {})
    named = [name for role in _TELLING_ROLES for name in roles.get(role, ())]
    return [*named, *source.get("score_columns", ())]


def say_what_is_held(subject: str, columns: Iterable[str]) -> None:
    if names := dict.fromkeys(columns):
        print(f"{subject} text from the columns {listing(names, len(names))}.")


def quoted(path: Path) -> str:
    return shlex.quote(str(path))
