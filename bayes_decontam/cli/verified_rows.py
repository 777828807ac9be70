"""The checkers' answers from sheets and from the file's own columns, as one long table."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_decontam._base.verdicts import listing
from bayes_decontam.cli.checkers import Checkers
from bayes_decontam.cli.crowd_table import CrowdTable
from bayes_decontam.cli.selection import Selection
from bayes_decontam.data.picking import Picked, answer_keys
from bayes_decontam.data.records import UNNAMED, Data
from bayes_decontam.inputs.labels import BLANK, UNKNOWN, match_classes
from bayes_decontam.inputs.spelling import bare, name_key
from bayes_decontam.tables.audit_sheet import read_sheets


@dataclass(frozen=True)
class Verified:
    """The arguments ``verified`` and ``picked``, and the `Checkers.owners` that a fit keeps."""

    lines: pd.DataFrame | None
    picked: Picked
    owners: dict[str, str]


def in_file(options: Namespace, file: Selection | CrowdTable) -> Verified:
    """What ``correct`` wrote, and for the other rows what ``--verified-column`` holds."""
    lines = file.earlier_answers()
    if file.verified is not None:
        column = file.verified[~file.verified.index.isin(lines["row"])]
        own = {"row": column.index, "checker": UNNAMED, "true": column.to_numpy(object)}
        lines = pd.concat([lines, pd.DataFrame(own, dtype=object)])
    return Verified(lines if len(lines) else None, options.picked, {})


def with_sheets(
    options: Namespace,
    labels: pd.Series,
    checkers: Checkers,
    file: Selection | CrowdTable | None,
    data: Data | None = None,
) -> Verified:
    """The sheets' new answers, and those of the `file` that no sheet takes the place of."""
    sheets, notes = read_sheets(
        options.verified,
        labels,
        classes=checkers.classes,
        encoding=options.verified_encoding,
        numbers=checkers.numbers or (isinstance(file, Selection) and "ordered" in file.arguments),
        shown_is_planned=options.picked != "true-class",
        answer_keys=lambda row: [] if data is None else answer_keys(data, row),
    )
    lines, written = checkers.add(sheets), pd.concat(sheets)
    print(*notes, *checkers.notes, sep="\n")
    if file is not None and (own := in_file(options, file).lines) is not None:
        # The file's answers may have been copied from the sheets, under another name or none.
        nameless = written[written["checker"].isna()]
        named = set(_by_whom(lines))
        copied = own["row"].isin(nameless["row"]) | np.array([p in named for p in _by_whom(own)])
        lines = pd.concat([lines, own[~copied]])
        if overridden := _disagreements(nameless, file.verified, checkers.classes):
            file.notes.append(
                f"The sheets and --verified-column disagree on {len(overridden):,} of the rows "
                f"({listing(overridden)}). The sheets' classes are used."
            )
            print(file.notes[-1])
    # An audit's own sheets show that the labels are those that were checked, and how.
    planned = lines["row"].isin(written["row"][written["planned"].astype(bool)]).all()
    picked: Picked = "evidence" if planned and options.picked == "auto" else options.picked
    return Verified(lines[["row", "checker", "true", "given", "planned"]], picked, checkers.owners)


def _by_whom(lines: pd.DataFrame) -> list[tuple[Any, str]]:
    return list(zip(lines["row"], map(name_key, lines["checker"]), strict=True))


def _disagreements(sheets: pd.DataFrame, column: pd.Series | None, classes: pd.Index) -> list[Any]:
    """The rows to which the two give different classes, however each spells them."""
    if column is None:
        return []
    both = sheets.merge(pd.DataFrame({"row": column.index, "own": column.array}, dtype=object))
    ours, theirs = both["own"].tolist(), both["true"].tolist()
    positions = match_classes(ours, classes), match_classes(theirs, classes)
    rows = (
        row
        for row, one, other, at, other_at in zip(both["row"], ours, theirs, *positions, strict=True)
        if at not in (BLANK, other_at) or (at == UNKNOWN and bare(one) != bare(other))
    )
    return list(dict.fromkeys(rows))
