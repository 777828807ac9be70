"""The largest problems that the package takes."""

from collections.abc import Iterable

from bayes_decontam._base.verdicts import InputError

MAX_CLASSES = 200
MAX_SCORES = 500_000_000
"""The most rows times classes that one process holds: 2 GB in single precision."""
MANY_CLASSES = 30
"""Beyond this, defaults trade a little precision for time."""
MAX_LABEL_LENGTH = 1_000
"""In characters. Results and messages repeat a class's name many times."""


def check_classes(n_classes: int) -> None:
    """Refuse more classes than the model can take."""
    if n_classes > MAX_CLASSES:
        raise InputError(
            f"There are {n_classes:,} classes, and the limit is {MAX_CLASSES}. Merge the rare "
            "classes, or check that the labels are not identifiers or measurements."
        )


def check_label_lengths(values: Iterable[object], where: str) -> None:
    """Refuse text that is too long to name a class."""
    for value in values:
        if isinstance(value, str | bytes) and len(value) > MAX_LABEL_LENGTH:
            raise InputError(
                f"A label in {where} has {len(value):,} characters ({value[:40]!r}...), and the "
                f"limit is {MAX_LABEL_LENGTH:,}. Shorten it, or check that these are the labels "
                "and not the text that they describe."
            )


def check_scores(n_rows: int, n_classes: int) -> None:
    """Refuse more scores than one process should hold."""
    if n_rows * n_classes > MAX_SCORES:
        raise InputError(
            f"{n_rows:,} rows of {n_classes} classes make {n_rows * n_classes:,} scores, and the "
            f"limit is {MAX_SCORES:,}. Pass a random subset of the rows, or pass the labels and "
            "scores as Dask collections, which are read by partition."
        )
