"""What a finished review leaves: the fit, its report and the corrected table."""

from pathlib import Path

import pandas as pd

from bayes_decontam.report import files
from bayes_decontam.report.contents import OfRows
from bayes_decontam.results.result import Result
from bayes_decontam.tables.writing import write_csv

_SAVED, _CORRECTED = "fit.nc", "corrected.csv"


def with_corrections(table: pd.DataFrame, fit: OfRows) -> pd.DataFrame:
    """The labelled rows, by name, with each one's likeliest class or tags."""
    added = fit._corrections().rename(columns={name: f"{name} (fit)" for name in table})
    joined = pd.concat([table.set_axis(added.index), added], axis=1)
    return joined.reset_index(allow_duplicates=True)


def write_results(fit: Result, corrected: pd.DataFrame, sheet: Path) -> str:
    """Write them to a folder named after the sheet, from which they can always be made again."""
    folder = sheet.with_name(f"{sheet.stem}-results")
    with files.replacing(folder, (_SAVED, _CORRECTED, *files.FILES), None) as staging:
        fit.save(staging / _SAVED)
        files.write_report(fit, staging)
        write_csv(corrected, staging / _CORRECTED)
    return f"Wrote {files.PAGE}, {_CORRECTED} and {_SAVED} to {folder}."
