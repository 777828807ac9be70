"""A report as files in a folder."""

import os
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from bayes_decontam._base.verdicts import DecontaminationWarning, InputError
from bayes_decontam.report.contents import Contents
from bayes_decontam.results.fit import Fit
from bayes_decontam.tables.writing import write_csv
from bayes_decontam.truth.audit import AuditPlan

PAGE, JSON = "report.html", "results.json"
FILES = (
    PAGE,
    JSON,
    "summary.csv",
    "pi.csv",
    "checks.csv",
    "risks.csv",
    "comparison.csv",
    "label_issues.csv",
)
MOST_ROWS = 100_000


def write_report(
    fit: Fit,
    folder: str | os.PathLike[str],
    *,
    plan: AuditPlan | None = None,
    most_rows: int = MOST_ROWS,
    overwrite: bool = False,
) -> Path:
    """Write one self-contained web page, CSV tables and JSON.

    Classifiers that were passed to the fit as `predictions` are evaluated and compared.

    Parameters
    ----------
    fit : Fit
    folder : str or path-like
        It is made if need be. Its files change only once all the new ones are complete.
    plan : AuditPlan, optional
        From `Fit.plan_audit`, to show what an audit would bring.
    most_rows : int, default 100,000
        How many of the rows likeliest to be wrong go into ``label_issues.csv``.
    overwrite : bool, default False
        Whether to replace an earlier report.

    Returns
    -------
    pathlib.Path
        The page.
    """
    from bayes_decontam.report.page import page_html

    folder = Path(folder)
    if most_rows < 1:
        raise InputError(f"most_rows must be at least 1, not {most_rows}.")
    if not overwrite:
        refuse_overwrite(folder, FILES, "overwrite=True")
    with replacing(folder, FILES) as staging, warnings.catch_warnings():
        # The fit has warned already, and the report lists its verdicts.
        warnings.simplefilter("ignore", DecontaminationWarning)
        contents = Contents.of(fit, most_rows)
        for name, table in contents.tables.items():
            write_csv(table, staging / f"{name}.csv")
        (staging / JSON).write_text(contents.to_json(), encoding="utf-8")
        (staging / PAGE).write_text(page_html(contents, plan), encoding="utf-8")
    return folder / PAGE


def refuse_overwrite(folder: Path, names: Collection[str], remedy: str) -> None:
    """Refuse a folder that holds any of these files."""
    if earlier := [name for name in names if (folder / name).exists()]:
        raise InputError(
            f"{folder} holds earlier results ({', '.join(earlier)}). Name another folder, or pass "
            f"{remedy}."
        )


@contextmanager
def replacing(folder: Path, names: Collection[str]) -> Iterator[Path]:
    """Yield a place to write these files, which move to `folder` only if the block completes.

    An earlier file that has no successor is removed, since it would pass for a part of the set.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the results.")
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".partial-") as staging:
        yield Path(staging)
        for name in names:
            if (written := Path(staging, name)).exists():
                os.replace(written, folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
