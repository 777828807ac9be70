"""The groups of flags that commands share, and the types of their values."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bayes_decontam.sampling.settings import DRAWS

OF_ONE_CLASS = ("prevalence", "precision", "recall")
OF_AN_AUDIT = ("width", "target", "class", "checker", "show_label", "columns", "label_studio")
TARGETS = ("noise_rate", "compare", "slices", "scores", *OF_ONE_CLASS, "best", "second-look")
SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
COLUMNS: dict[str, Any] = SEVERAL | {"metavar": "COLUMN"}


def add_file(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="CSV, TSV, JSON, JSON Lines, Parquet, .xlsx, a tool's export or a harness's log",
    )
    parser.add_argument(
        "more_files", type=Path, nargs="*", default=[], metavar="FILE", help="more of the same kind"
    )


def add_systems(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--systems", metavar="NAME", help="a name for each file's system", **SEVERAL
    )


def add_audits(parser: ArgumentParser) -> Any:
    audits = parser.add_argument_group("audits")
    add_verified(audits.add_argument, required=False)
    audits.add_argument(
        "--verified-column", metavar="COLUMN", help="true classes, blank where nobody has checked"
    )
    add_audit(audits, "--audit", "--audit-")
    return audits


def add_require(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("decision").add_argument
    add(
        "--require",
        action="append",
        default=[],
        metavar="TEXT",
        help="what must hold of the true scores, such as 'new >= 0.8' or 'new >= old - 0.02'",
    )
    add("--require-class", metavar="CLASS", help="the class whose share is the score")


def add_serving(add: Callable[..., Any]) -> None:
    add("--no-browser", action="store_true", help="print the address, and open nothing")
    add("--port", type=at_least(0), default=0, metavar="N", help="the port (default: a free one)")


def add_saved_fit(parser: ArgumentParser) -> None:
    parser.add_argument("fit", type=Path, metavar="FIT", help="a fit.nc, or the folder it is in")


def add_rows_and_classes(add: Callable[..., Any], classes: str) -> None:
    add("--ignore", help="leave these out of the fit and all outputs; * is a wildcard", **COLUMNS)
    add(
        "--id",
        metavar="COLUMN",
        help="names the rows (default: a stored index, or their position from 0)",
    )
    add("--classes", metavar="CLASS", help=classes, **SEVERAL)
    add(
        "--ordered",
        nargs="*",
        metavar="GRADE",
        help="the classes are grades: list them from the lowest, unless they are numbers",
    )


def add_layout(add: Callable[..., Any]) -> None:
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
    add("--missing", metavar="TEXT", help="more words for a missing feature", **SEVERAL)
    add("--class-numbers", action="store_true", help="ignore a Parquet file's names of classes")
    add("--header-row", type=at_least(1), metavar="LINE", help="the header's line, from 1")
    add(
        "--skip-rows",
        type=at_least(1),
        metavar="LINE",
        help="lines to leave out, such as units or totals",
        **SEVERAL,
    )
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the first visible)")
    add(
        "--encoding",
        type=_encoding,
        default="utf-8",
        metavar="NAME",
        help="such as cp1252 or utf-16 (default: utf-8)",
    )


def add_model(add: Callable[..., Any]) -> None:
    add(
        "--support",
        choices=("auto", "recoverable", "invertible"),
        default="auto",
        help="where the prior on the noise matrix lies (auto: recoverable, unless the data "
        "reject that)",
    )
    add("--pure", metavar="LABEL", help="labels known to hold no wrong rows", **SEVERAL)
    add_inference(add, DRAWS)


def add_inference(add: Callable[..., Any], draws: int) -> None:
    add(
        "--noise",
        choices=("auto", "class-conditional", "hard-cases"),
        default="auto",
        help="whether hard rows may be wrong more often (auto: they may). class-conditional is "
        "sharper, but holds only if errors depend on the true class alone",
    )
    add(
        "--draws",
        type=at_least(1),
        default=draws,
        metavar="N",
        help="draws in each chain (default: %(default)s)",
    )
    add("--chains", type=at_least(1), default=2, metavar="N", help="chains (default: 2)")
    add_seed(add)


def add_seed(add: Callable[..., Any]) -> None:
    add("--seed", type=at_least(0), default=0, metavar="N", help="the random seed (default: 0)")


def add_verified(add: Callable[..., Any], *, required: bool) -> None:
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
        **SEVERAL,
    )
    add(
        "--verified-encoding",
        type=_encoding,
        default="utf-8",
        metavar="NAME",
        help="their encoding (default: utf-8)",
    )


def add_audit(parser: Any, rows_flag: str, prefix: str) -> None:
    size = parser.add_mutually_exclusive_group()
    size.add_argument(
        rows_flag, dest="audit", type=at_least(1), metavar="N", help="a sheet of N rows to verify"
    )
    size.add_argument(
        f"{prefix}width",
        dest="audit_width",
        type=width,
        metavar="WIDTH",
        help="a sheet of as many rows as a 90%% interval of this width takes, such as 0.05",
    )
    parser.add_argument(
        f"{prefix}target",
        dest="audit_target",
        choices=TARGETS,
        help="narrow the noise rate (the default), the differences between the predictions, the "
        "class shares in each slice, the leaderboard's scores, or one class's share, precision or "
        "recall; find the best system; or pick verified rows for a second checker",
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


def add_output(parser: ArgumentParser, *, required: bool, default: str = "") -> None:
    add = parser.add_argument_group("output").add_argument
    add("--out", type=Path, required=required, metavar="DIR", help=f"the results' folder{default}")
    add("--overwrite", action="store_true", help="replace earlier results there")
    add("--strict", action="store_true", help="exit with 3 if a check fails")
    add(
        "--most-rows",
        type=at_least(1),
        default=100_000,
        metavar="N",
        help="the most rows in label_issues.csv and other tables of rows (default: 100000)",
    )


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return whole_number


def width(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number above 0, such as 0.05")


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
