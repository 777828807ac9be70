"""The commands' flags. Nothing here loads more than the standard library."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bayes_decontam.sampling.settings import DRAWS

_EXIT_CODES = (
    "Exit codes: 0 success, 2 bad input or a file that cannot be read or written, 3 a failed "
    "check under --strict, 4 --require does not hold, 5 it cannot be told yet, 130 interrupted."
)
OF_ONE_CLASS = ("prevalence", "precision", "recall")
_TARGETS = ("noise_rate", "compare", "slices", *OF_ONE_CLASS, "best", "second-look")
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
_COLUMNS: dict[str, Any] = _SEVERAL | {"metavar": "COLUMN"}


def build_parser() -> ArgumentParser:
    """The parser of all the commands."""
    parser = ArgumentParser(
        prog="bayes-decontam",
        description="Infer how wrong the labels in a table are, and how good classifiers really "
        "are. Try: bayes-decontam demo",
        epilog=_EXIT_CODES,
    )
    parser.add_argument(
        "--version", action="version", version=f"%(prog)s {version('bayes-decontam')}"
    )
    parser.set_defaults(strict=False, require=[], require_class=None)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose, add_flags in [
        ("fit", "fit the labels in a file, and write a report", _fit),
        ("crowd", "fit several annotators' answers, and write a report", _crowd),
        ("audit", "write a sheet of the rows most worth verifying", _audit),
        ("review", "check rows in the browser, and watch the answer narrow", _review),
        ("update", "add verified rows to a saved fit, without scoring again", _update),
        ("add", "add a new system or run to a saved fit, with no new verified rows", _add),
        ("correct", "write the fitted table again, with corrected labels added", _correct),
        ("score", "add class probabilities to a table of new rows", _score),
        ("report", "rebuild the page, tables and JSON from a saved fit", _report),
        ("demo", "plant wrong labels in real data, and find them again", _demo),
    ]:
        description = f"{purpose[0].upper()}{purpose[1:]}."
        add_flags(
            commands.add_parser(
                name, help=purpose, description=description, epilog=_EXIT_CODES, allow_abbrev=False
            )
        )
    return parser


def _fit(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE... [--label COLUMN] --out DIR [options]"
    _add_file(parser)
    _add_systems(parser)
    _add_columns(parser.add_argument_group("columns").add_argument)
    _add_output(parser, required=True)
    _add_layout(parser.add_argument_group("file layout").add_argument)
    _add_model(parser.add_argument_group("model").add_argument)
    _add_require(parser)
    audits = _add_audits(parser)
    audits.add_argument(
        "--audit-columns", help="copy these to the sheet, for whoever checks it", **_COLUMNS
    )


def _crowd(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE... --out DIR [options]"
    _add_file(parser)
    add = parser.add_argument_group("columns").add_argument
    add(
        "--long",
        nargs=3,
        metavar=("ROW", "ANNOTATOR", "ANSWER"),
        help="for a line an answer; not needed for row, annotator, answer or task, worker, label",
    )
    add("--label", metavar="COLUMN", help="the answers, in an export or in a file a person")
    add("--gold", metavar="NAME=CLASS", help="a Mechanical Turk batch's gold questions", **_SEVERAL)
    add("--columns", help="the annotators of a wide table (default: all)", **_COLUMNS)
    _add_rows_and_classes(add, "all the classes")
    _add_output(parser, required=True)
    _add_layout(parser.add_argument_group("file layout").add_argument)
    _add_inference(parser.add_argument_group("model").add_argument, 500)
    _add_audits(parser)


def _add(parser: ArgumentParser) -> None:
    _add_saved_fit(parser)
    _add_file(parser)
    _add_systems(parser)
    _add_require(parser)
    _add_output(parser, required=True)
    _add_layout(parser.add_argument_group("file layout (default: as for the fit)").add_argument)


def _correct(parser: ArgumentParser) -> None:
    _add_saved_fit(parser)
    _add_file(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="CSV", help="the file to write")
    add("--overwrite", action="store_true", help="replace that file")
    add("--show", help="keep these, though the fit's --ignore left them out", **_COLUMNS)
    add("--strict", action="store_true", help="exit with 3 if a check fails")
    _add_layout(parser.add_argument_group("file layout").add_argument)


def _score(parser: ArgumentParser) -> None:
    _correct(parser)
    parser.add_argument("--label", metavar="COLUMN", help="the new rows' own labels, if any")


def _add_file(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="CSV, TSV, JSON, JSON Lines, Parquet, .xlsx, a tool's export or a harness's log",
    )
    parser.add_argument(
        "more_files", type=Path, nargs="*", default=[], metavar="FILE", help="more of the same kind"
    )


def _add_systems(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--systems", metavar="NAME", help="a name for each file's system", **_SEVERAL
    )


def _add_audits(parser: ArgumentParser) -> Any:
    audits = parser.add_argument_group("audits")
    _add_verified(audits.add_argument, required=False)
    audits.add_argument(
        "--verified-column", metavar="COLUMN", help="true classes, blank where nobody has checked"
    )
    _add_audit(audits, "--audit", "--audit-", required=False)
    return audits


def _audit(parser: ArgumentParser) -> None:
    _add_saved_fit(parser)
    _add_audit(parser, "--rows", "--", required=False)
    _add_require(parser)
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the folder for the sheet (default: the fit's)"
    )


def _review(parser: ArgumentParser) -> None:
    _add_saved_fit(parser)
    _add_file(parser)
    add = parser.add_argument
    add(
        "--answers",
        type=Path,
        metavar="CSV",
        help="the sheet to save to, and go on from (default: review.csv, beside the fit)",
    )
    add("--show", help="the columns to judge by (default: all but labels and scores)", **_COLUMNS)
    add("--media", type=Path, metavar="DIR", help="the folder of images or audio (default: FILE's)")
    add("--mend", action="store_true", help="show the likeliest errors first")
    _add_serving(add)
    _add_require(parser)
    add = parser.add_argument_group("goal").add_argument
    add("--rows", type=_at_least(1), metavar="N", help="so many answers")
    add("--width", type=_share, help="a 90%% interval of this width (default: 0.05)")
    add("--target", choices=_TARGETS, default="noise_rate", help="what to narrow, as for audit")
    add("--class", dest="true_class", metavar="CLASS", help="the class that the target is about")
    add("--checker", metavar="NAME", help="who answers (default: your login name)")
    _add_layout(parser.add_argument_group("file layout").add_argument)


def _add_require(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("decision").add_argument
    add(
        "--require",
        action="append",
        default=[],
        metavar="TEXT",
        help="what must hold of the true scores, such as 'new >= 0.8' or 'new >= old - 0.02'",
    )
    add("--require-class", metavar="CLASS", help="the class whose share is the score")


def _add_serving(add: Callable[..., Any]) -> None:
    add("--no-browser", action="store_true", help="print the address, and open nothing")
    add("--port", type=_at_least(0), default=0, metavar="N", help="the port (default: a free one)")


def _update(parser: ArgumentParser) -> None:
    _add_saved_fit(parser)
    _add_verified(parser.add_argument, required=True)
    _add_require(parser)
    _add_output(parser, required=True)


def _report(parser: ArgumentParser) -> None:
    _add_saved_fit(parser)
    _add_output(parser, required=False, default=" (default: the fit's)")


def _demo(parser: ArgumentParser) -> None:
    _add_seed(parser.add_argument)
    parser.add_argument("--review", action="store_true", help="then check the digits by eye")
    _add_serving(parser.add_argument)
    _add_output(parser, required=False, default=" (default: write nothing)")


def _add_saved_fit(parser: ArgumentParser) -> None:
    parser.add_argument("fit", type=Path, metavar="FIT", help="a fit.nc, or the folder it is in")


def _add_columns(add: Callable[..., Any]) -> None:
    add("--label", metavar="COLUMN", help="the given labels or scores (default: a log's verdicts)")
    add(
        "--tags",
        help="in its place: a column of lists of tags, or one of 0 and 1 a tag",
        **_COLUMNS,
    )
    add(
        "--scores",
        action="store_true",
        help="the other columns are out-of-sample probabilities named after the classes, and "
        "not features",
    )
    add("--columns", help="use only these as features or scores; * is a wildcard", **_COLUMNS)
    add("--categorical", help="features that are categories, whatever they look like", **_COLUMNS)
    add("--predictions", help="classifiers' out-of-sample predictions, to evaluate", **_COLUMNS)
    add("--groups", metavar="COLUMN", help="the subject or other unit that each row comes from")
    add("--sample-weight", metavar="COLUMN", help="event weights, whose scale does not matter")
    add("--frequencies", metavar="COLUMN", help="how many rows each line stands for")
    add("--votes", help="other labellers' answers: people, judges or rules", **_COLUMNS)
    add("--ratings", help="judges' or metrics' numbers, on any scale, with gaps", **_COLUMNS)
    add("--pairs", nargs=2, metavar=("FIRST", "SECOND"), help="the two systems of each verdict")
    add("--by", metavar="COLUMN", help="each row's slice, such as the system that was judged")
    add(
        "--ordered",
        nargs="*",
        metavar="GRADE",
        help="the classes are grades: list them from the lowest, unless they are numbers",
    )
    add("--show", help="show these beside the rows to check (default: text features)", **_COLUMNS)
    _add_rows_and_classes(
        add, "all the classes, in the order of score columns that are not named after them"
    )


def _add_rows_and_classes(add: Callable[..., Any], classes: str) -> None:
    add("--ignore", help="leave these out of the fit and all outputs; * is a wildcard", **_COLUMNS)
    add(
        "--id",
        metavar="COLUMN",
        help="names the rows (default: a stored index, or their position from 0)",
    )
    add("--classes", metavar="CLASS", help=classes, **_SEVERAL)


def _add_layout(add: Callable[..., Any]) -> None:
    add(
        "--separator",
        type=_character,
        metavar="CHAR",
        help="also 'tab' or 'space' (default: comma, semicolon, tab or |, as in the header)",
    )
    add(
        "--quotes",
        choices=("enclose", "text"),
        help="whether quotes enclose cells (default: they do, unless that would break the rows of "
        "a tab-separated file)",
    )
    add("--decimal", choices=(".", ","), metavar="CHAR", help="the decimal mark (default: .)")
    add("--thousands", type=_character, metavar="CHAR", help="the thousands mark (default: none)")
    add("--missing", metavar="TEXT", help="more words for a missing feature", **_SEVERAL)
    add("--class-numbers", action="store_true", help="ignore a Parquet file's names of classes")
    add("--header-row", type=_at_least(1), metavar="LINE", help="the header's line, from 1")
    add(
        "--skip-rows",
        type=_at_least(1),
        metavar="LINE",
        help="lines to leave out, such as units or totals",
        **_SEVERAL,
    )
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the first visible)")
    add(
        "--encoding",
        type=_encoding,
        default="utf-8",
        metavar="NAME",
        help="such as cp1252 or utf-16 (default: utf-8)",
    )


def _add_model(add: Callable[..., Any]) -> None:
    add(
        "--support",
        choices=("auto", "recoverable", "invertible"),
        default="auto",
        help="where the prior on the noise matrix lies (auto: recoverable, unless the data "
        "reject that)",
    )
    add("--pure", metavar="LABEL", help="labels known to hold no wrong rows", **_SEVERAL)
    _add_inference(add, DRAWS)


def _add_inference(add: Callable[..., Any], draws: int) -> None:
    add(
        "--noise",
        choices=("auto", "class-conditional", "hard-cases"),
        default="auto",
        help="whether hard rows may be wrong more often (auto: they may). class-conditional is "
        "sharper, but holds only if errors depend on the true class alone",
    )
    add(
        "--draws",
        type=_at_least(1),
        default=draws,
        metavar="N",
        help="draws in each chain (default: %(default)s)",
    )
    add("--chains", type=_at_least(1), default=2, metavar="N", help="chains (default: 2)")
    _add_seed(add)


def _add_seed(add: Callable[..., Any]) -> None:
    add("--seed", type=_at_least(0), default=0, metavar="N", help="the random seed (default: 0)")


def _add_verified(add: Callable[..., Any], *, required: bool) -> None:
    add(
        "--picked",
        choices=("auto", "random", "evidence", "true-class"),
        default="auto",
        help="how the verified rows were chosen; by default, the interval spans what fits them",
    )
    add(
        "--verified",
        type=Path,
        required=required,
        metavar="SHEET",
        help="filled-in audit sheets, of one checker or several, as CSV or .xlsx, or Label "
        "Studio's exports of an audit's tasks",
        **_SEVERAL,
    )
    add(
        "--verified-encoding",
        type=_encoding,
        default="utf-8",
        metavar="NAME",
        help="their encoding (default: utf-8)",
    )


def _add_audit(parser: Any, rows_flag: str, prefix: str, *, required: bool) -> None:
    size = parser.add_mutually_exclusive_group(required=required)
    size.add_argument(
        rows_flag, dest="audit", type=_at_least(1), metavar="N", help="a sheet of N rows to verify"
    )
    size.add_argument(
        f"{prefix}width",
        dest="audit_width",
        type=_share,
        metavar="WIDTH",
        help="a sheet of as many rows as a 90%% interval of this width takes, such as 0.05",
    )
    parser.add_argument(
        f"{prefix}target",
        dest="audit_target",
        choices=_TARGETS,
        help="narrow the noise rate (the default), the differences between the predictions, the "
        "class shares in each slice, or one class's share, precision or recall; find the best "
        "system; or pick verified rows for a second checker",
    )
    parser.add_argument(
        f"{prefix}class",
        dest="audit_class",
        metavar="CLASS",
        help="the class whose prevalence, precision or recall to narrow",
    )
    parser.add_argument(
        f"{prefix}checker", dest="audit_checker", metavar="NAME", help="who will fill in the sheet"
    )
    parser.add_argument(
        f"{prefix}show-label",
        dest="audit_show_label",
        action="store_true",
        help="put each row's label on the sheet, though it may sway the checker",
    )
    parser.add_argument(
        f"{prefix}label-studio",
        dest="audit_label_studio",
        action="store_true",
        help="write tasks and a labelling configuration for Label Studio, in place of a sheet",
    )


def _add_output(parser: ArgumentParser, *, required: bool, default: str = "") -> None:
    add = parser.add_argument_group("output").add_argument
    add("--out", type=Path, required=required, metavar="DIR", help=f"the results' folder{default}")
    add("--overwrite", action="store_true", help="replace earlier results there")
    add("--strict", action="store_true", help="exit with 3 if a check fails")
    add(
        "--most-rows",
        type=_at_least(1),
        default=100_000,
        metavar="N",
        help="the most rows in label_issues.csv and other tables of rows (default: 100000)",
    )


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return whole_number


def _share(text: str) -> float:
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a share between 0 and 1, such as 0.05")


def _character(text: str) -> str:
    character = {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1 or character.isalnum() or character in '"\r\n':
        raise ArgumentTypeError(f"{text!r} is not one punctuation mark, 'tab' or 'space'")
    return character


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError) as error:
        raise ArgumentTypeError(f"{name!r} is not an encoding that Python knows") from error
    return name
