"""What each command does."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Protocol, get_args

import pandas as pd

from bayes_decontam._base.atomic import refuse_overwrite
from bayes_decontam._base.verdicts import Checks, InputError
from bayes_decontam.cli import audits, demo, labels, outputs, review, tags, takeaways
from bayes_decontam.cli.added_rows import with_added_rows
from bayes_decontam.cli.columns import Columns
from bayes_decontam.cli.flags import OF_AN_AUDIT
from bayes_decontam.cli.outputs import SAVED, Outcome
from bayes_decontam.report import files
from bayes_decontam.report.contents import OfRows, source_of
from bayes_decontam.results.fit import Fit, load
from bayes_decontam.results.result import require_kind
from bayes_decontam.review.session import Session


class Kind(Protocol):
    """The steps in which labels and tags differ. The modules of those names have them."""

    def update(self, earlier: Any, options: Namespace) -> Outcome: ...
    def fitted_file(self, fit: Any, options: Namespace) -> Columns: ...
    def added_to_file(self, fit: Any, file: Columns) -> pd.DataFrame: ...
    def session(self, fit: Any, options: Namespace, **review: Any) -> Session: ...


def _fit(options: Namespace) -> Outcome:
    _check_request(options)
    return tags.fit(options) if options.tags else labels.fit(options)


def _crowd(options: Namespace) -> Outcome:
    _check_request(options)
    return labels.crowd(options)


def _audit(options: Namespace) -> Outcome:
    audits.check_target(options)
    (fit, _), n_rows = _load_rows(options), None
    if not (options.audit or options.audit_width or options.audit_target == "best"):
        if not options.require:
            raise InputError("Pass --rows, or for labels --width, --require or --target best.")
        print(decision := audits.decided(fit, options))
        if not (n_rows := decision.rows_needed):
            return Outcome(fit.check())
    audits.hand_out(fit, audits.planned(fit, options, n_rows), options, _saved(options.fit))
    return Outcome(fit.check())


def _review(options: Namespace) -> Outcome:
    fit, kind = _load_rows(options)
    file = kind.fitted_file(fit, options)
    session = kind.session(
        fit,
        options=options,
        sheet=options.answers or _saved(options.fit).parent / "review.csv",
        corrected=partial(_corrected, kind=kind, file=file, options=options),
        **review.arguments(fit, file, options),
    )
    review.host(session, options)
    return Outcome(fit.check())


def _update(options: Namespace) -> Outcome:
    outputs.refuse_earlier(options)
    earlier, kind = _load_rows(options)
    return kind.update(earlier, options)


def _add(options: Namespace) -> Outcome:
    outputs.refuse_earlier(options)
    return outputs.publish(partial(with_added_rows, _load(options, Fit), options), options)


def _correct(options: Namespace) -> Outcome:
    outputs.refuse_replacing(options)
    fit, kind = _load_rows(options)
    table = _corrected(fit, kind, kind.fitted_file(fit, options), options)
    return outputs.hand_over(table, fit.check(), options)


def _score(options: Namespace) -> Outcome:
    outputs.refuse_replacing(options)
    table, verdicts = takeaways.scored(_load(options, Fit), options)
    return outputs.hand_over(table, Checks(verdicts), options)


def _report(options: Namespace) -> Outcome:
    path = _saved(options.fit)
    folder = options.out or path.parent
    refuse_overwrite(folder, files.FILES, outputs.remedy(options))
    fit = load(path)
    files.write_report(fit, folder, most_rows=options.most_rows, overwrite=options.overwrite)
    outputs.announce(fit, folder)
    return Outcome(fit.check())


def _demo(options: Namespace) -> Outcome:
    if options.out:
        outputs.refuse_earlier(options)
    fit = demo.run(options.seed)
    if options.out:
        with outputs.results(options) as staging:
            outputs.write(fit, staging, options)
        print(f"\nOpen {options.out / files.PAGE}.")
    if options.review:
        demo.review(fit, options)
    return Outcome(fit.check())


COMMANDS: dict[str, Callable[[Namespace], Outcome]] = {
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
    if any(getattr(options, f"audit_{name}") for name in OF_AN_AUDIT) and not wants_audit:
        raise InputError("Say how large an audit to plan, with --audit or --audit-width.")
    audits.check_target(options)
    outputs.refuse_earlier(options)


def _saved(path: Path) -> Path:
    return path / SAVED if path.is_dir() else path


def _load(options: Namespace, kinds: Any) -> Any:
    result = load(_saved(options.fit))
    require_kind(result, kinds, options.command)
    return result


def _load_rows(options: Namespace) -> tuple[OfRows, Kind]:
    fit = _load(options, get_args(OfRows))
    if not fit.data.tagged:
        return fit, labels
    tags.refuse_other_flags(options)
    return fit, tags


def _corrected(fit: OfRows, kind: Kind, file: Columns, options: Namespace) -> pd.DataFrame:
    added = kind.added_to_file(fit, file)
    return takeaways.appended(file, added, source_of(fit), options, file.added.values())
