"""Each command's flags. Nothing here loads more than the standard library."""

from argparse import ArgumentParser
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bayes_decontam.cli import flags
from bayes_decontam.cli.flags import COLUMNS, SEVERAL, TARGETS, at_least, width

_EXIT_CODES = (
    "Exit codes: 0 success, 2 bad input or a file that cannot be read or written, 3 a failed "
    "check under --strict, 4 --require does not hold, 5 it cannot be told yet, 130 interrupted."
)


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
    # Any command that writes results may end in the audit that would settle --require.
    unset = {f"audit_{name}": None for name in flags.OF_AN_AUDIT}
    parser.set_defaults(audit=None, **unset | {"audit_columns": []})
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
    flags.add_file(parser)
    flags.add_systems(parser)
    _add_columns(parser.add_argument_group("columns").add_argument)
    flags.add_output(parser, required=True)
    flags.add_layout(parser.add_argument_group("file layout").add_argument)
    flags.add_model(parser.add_argument_group("model").add_argument)
    flags.add_require(parser)
    audits = flags.add_audits(parser)
    audits.add_argument(
        "--audit-columns", help="copy these to the sheet, for whoever checks it", **COLUMNS
    )


def _crowd(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE... --out DIR [options]"
    flags.add_file(parser)
    add = parser.add_argument_group("columns").add_argument
    add(
        "--long",
        nargs=3,
        metavar=("ROW", "ANNOTATOR", "ANSWER"),
        help="for a line an answer; not needed for row, annotator, answer or task, worker, label",
    )
    add("--label", metavar="COLUMN", help="the answers, in an export or in a file a person")
    add("--gold", metavar="NAME=CLASS", help="a Mechanical Turk batch's gold questions", **SEVERAL)
    add("--columns", help="the annotators of a wide table (default: all)", **COLUMNS)
    flags.add_rows_and_classes(add, "all the classes")
    flags.add_output(parser, required=True)
    flags.add_layout(parser.add_argument_group("file layout").add_argument)
    flags.add_inference(parser.add_argument_group("model").add_argument, 500)
    flags.add_audits(parser)


def _add(parser: ArgumentParser) -> None:
    flags.add_saved_fit(parser)
    flags.add_file(parser)
    flags.add_systems(parser)
    flags.add_require(parser)
    flags.add_output(parser, required=True)
    flags.add_layout(
        parser.add_argument_group("file layout (default: as for the fit)").add_argument
    )


def _correct(parser: ArgumentParser) -> None:
    flags.add_saved_fit(parser)
    flags.add_file(parser)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="CSV", help="the file to write")
    add("--overwrite", action="store_true", help="replace that file")
    add("--show", help="keep these, though the fit's --ignore left them out", **COLUMNS)
    add("--strict", action="store_true", help="exit with 3 if a check fails")
    flags.add_layout(parser.add_argument_group("file layout").add_argument)


def _score(parser: ArgumentParser) -> None:
    _correct(parser)
    parser.add_argument("--label", metavar="COLUMN", help="the new rows' own labels, if any")


def _audit(parser: ArgumentParser) -> None:
    flags.add_saved_fit(parser)
    flags.add_audit(parser, "--rows", "--")
    flags.add_require(parser)
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the folder for the sheet (default: the fit's)"
    )


def _review(parser: ArgumentParser) -> None:
    flags.add_saved_fit(parser)
    flags.add_file(parser)
    add = parser.add_argument
    add(
        "--answers",
        type=Path,
        metavar="CSV",
        help="the sheet to save to, and go on from (default: review.csv, beside the fit)",
    )
    add("--show", help="the columns to judge by (default: all but labels and scores)", **COLUMNS)
    add("--media", type=Path, metavar="DIR", help="the folder of images or audio (default: FILE's)")
    add("--mend", action="store_true", help="show the likeliest errors first")
    flags.add_serving(add)
    flags.add_require(parser)
    add = parser.add_argument_group("goal").add_argument
    add("--rows", type=at_least(1), metavar="N", help="so many answers")
    add("--width", type=width, help="a 90%% interval of this width (default: 0.05)")
    add("--target", choices=TARGETS, default="noise_rate", help="what to narrow, as for audit")
    add("--class", dest="true_class", metavar="CLASS", help="the class that the target is about")
    add("--checker", metavar="NAME", help="who answers (default: your login name)")
    flags.add_layout(parser.add_argument_group("file layout").add_argument)


def _update(parser: ArgumentParser) -> None:
    flags.add_saved_fit(parser)
    flags.add_verified(parser.add_argument, required=True)
    flags.add_require(parser)
    flags.add_output(parser, required=True)


def _report(parser: ArgumentParser) -> None:
    flags.add_saved_fit(parser)
    flags.add_output(parser, required=False, default=" (default: the fit's)")


def _demo(parser: ArgumentParser) -> None:
    flags.add_seed(parser.add_argument)
    parser.add_argument("--review", action="store_true", help="then check the digits by eye")
    flags.add_serving(parser.add_argument)
    flags.add_output(parser, required=False, default=" (default: write nothing)")


def _add_columns(add: Callable[..., Any]) -> None:
    add("--label", metavar="COLUMN", help="the given labels or scores (default: a log's verdicts)")
    add(
        "--tags",
        help="in its place: a column of lists of tags, or one of 0 and 1 a tag",
        **COLUMNS,
    )
    add(
        "--scores",
        action="store_true",
        help="the other columns are out-of-sample probabilities named after the classes, and "
        "not features",
    )
    add("--columns", help="use only these as features or scores; * is a wildcard", **COLUMNS)
    add("--categorical", help="features that are categories, whatever they look like", **COLUMNS)
    add("--predictions", help="classifiers' out-of-sample predictions, to evaluate", **COLUMNS)
    add("--groups", metavar="COLUMN", help="the subject or other unit that each row comes from")
    add("--sample-weight", metavar="COLUMN", help="event weights, whose scale does not matter")
    add("--frequencies", metavar="COLUMN", help="how many rows each line stands for")
    add("--votes", help="other labellers' answers or tags: people, judges or rules", **COLUMNS)
    add("--ratings", help="judges' or metrics' numbers, on any scale, with gaps", **COLUMNS)
    add("--pairs", nargs=2, metavar=("FIRST", "SECOND"), help="the two systems of each verdict")
    add("--by", metavar="COLUMN", help="each row's slice, such as the system that was judged")
    add("--show", help="show these beside the rows to check (default: text features)", **COLUMNS)
    flags.add_rows_and_classes(
        add, "all the classes, in the order of score columns that are not named after them"
    )
