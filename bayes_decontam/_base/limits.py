"""The largest problems that the package takes."""

from collections.abc import Iterable

from bayes_decontam._base.verdicts import InputError

MAX_CLASSES = 1_200
MATRIX_CLASSES = 200
"""The most classes for which a draw may hold a matrix of classes by classes."""
FULL_MODEL_CLASSES = 100
"""The most classes for which NUTS on all of Π is known to converge."""
MAX_SCORES = 500_000_000
"""The most rows times classes that one process holds: 2 GB in single precision."""
MANY_CLASSES = 30
"""Beyond this, defaults trade a little precision for time."""
MAX_DRAWN_VALUES = 100_000_000
"""The most draws times values in a draw: 0.8 GB an array, of which a fit holds a few."""
MOST_COUNTED = 10**9
"""A model holds its counts in 32 bits. More rows would not narrow an answer that anyone reads."""
MAX_LABEL_LENGTH = 1_000
"""In characters. Results and messages repeat a class's name many times."""


def check_classes(n_classes: int) -> None:
    """Refuse more classes than the model can take."""
    if n_classes > MAX_CLASSES:
        raise InputError(
            f"There are {n_classes:,} classes, and the limit is {MAX_CLASSES:,}. Merge the "
            "rare classes, or check that the labels are not identifiers or measurements."
        )


def check_matrix(n_classes: int, task: str, remedy: str = "") -> None:
    """Refuse a task that needs many matrices of classes by classes, if those are large."""
    if n_classes > MATRIX_CLASSES:
        raise InputError(
            f"{task} works on whole matrices of classes by classes. There are {n_classes:,} "
            f"classes, and for that the limit is {MATRIX_CLASSES}. "
            f"{remedy or 'Merge related classes, or take the rows of fewer.'}"
        )


def check_draws(n_draws: int, n_classes: int) -> None:
    """Refuse more draws than memory should hold for this many classes."""
    # A class has a ladder of about a dozen rungs and, unless they are very many, a row of Π.
    per_class = 12 + (n_classes if n_classes <= MATRIX_CLASSES else 12)
    most = MAX_DRAWN_VALUES // (n_classes * per_class)
    if n_draws > most:
        raise InputError(
            f"draws times chains is {n_draws:,}, and for {n_classes:,} classes the limit is "
            f"{most:,}. Ask for fewer: 1,500 in all are enough for a 90% interval."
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
