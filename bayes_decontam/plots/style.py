"""What the pictures share: colours, panels, and the choice and spelling of classes."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from numpy.typing import ArrayLike

from bayes_decontam._base.arrays import IntArray
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.inputs.labels import class_position

# From Okabe and Ito's palette.
BLUE, ORANGE, INK, GREY = "#0072B2", "#E69F00", "#222222", "#777777"
TAILS = (0.05, 0.95)
MOST_PANELS = 12
AGAINST_LABELS = "naive: against the given labels"
BAND: dict[str, Any] = {"color": BLUE, "alpha": 0.3, "linewidth": 0}

# matplotlib and xarray swap global settings while they work, and swap them back. Two threads
# that do so at once restore each other's.
ONE_AT_A_TIME = threading.RLock()

_LONGEST_NAME = 24
_USE_PYPLOT = ContextVar("use_pyplot", default=True)


def picture[**P](draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Make a drawing function safe to call from several threads."""

    @wraps(draw)
    def in_turn(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with ONE_AT_A_TIME:
            return draw(*args, **kwargs)

    return in_turn


@contextmanager
def without_pyplot() -> Iterator[None]:
    """Make figures that no window or notebook shows, and that need no backend."""
    token = _USE_PYPLOT.set(False)
    try:
        yield
    finally:
        _USE_PYPLOT.reset(token)


def new_figure(width: float, height: float) -> Figure:
    """An empty figure. pyplot, whose windows belong to the main thread, knows of it only there."""
    if not _USE_PYPLOT.get() or threading.current_thread() is not threading.main_thread():
        return Figure((width, height), layout="constrained")
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def as_labels(names: Iterable[Any], longest: int = _LONGEST_NAME) -> list[str]:
    """Users' names on short lines that tell them apart, and are not read as mathematics."""
    texts = ["".join(c if c.isprintable() else " " for c in str(name)) for name in names]
    # The middle goes, since names with a common start mostly differ at the end.
    short = [f"{t[: longest - 9]}…{t[-8:]}" if len(t) > longest else t for t in texts]
    alike = defaultdict(list)
    for at, label in enumerate(short):
        alike[label].append(at)
    for places in (each for each in alike.values() if len(each) > 1):
        letters = zip(*(texts[at] for at in places), strict=False)
        start = max(sum(1 for _ in takewhile(lambda same: len(set(same)) == 1, letters)) - 4, 6)
        for at in places:
            short[at] = f"{texts[at][:6]}…{texts[at][start : start + longest - 8]}…"
    counts = Counter(short)
    numbered = (f"{s} [{at + 1}]" if counts[s] > 1 else s for at, s in enumerate(short))
    return [label.replace("$", r"\$") for label in numbered]


def as_label(name: Any, longest: int = _LONGEST_NAME) -> str:
    """The same for a name that stands alone."""
    return as_labels([name], longest)[0]


def percent_ticks() -> FuncFormatter:
    """Tick labels such as 2.5%, with no more digits than they need."""
    return FuncFormatter(lambda share, _: f"{100 * round(share, 9) + 0:g}%".replace("-", "−"))


def require_result(result: Any, variable: str, call: str) -> None:
    """Refuse anything but a DataTree whose posterior holds this variable."""
    groups = result.children if isinstance(result, xr.DataTree) else {}
    if "posterior" not in groups or variable not in groups["posterior"]:
        raise InputError(f"Pass the result of {call}.")


def interval_name(noise: str | None, ci_prob: float = 0.9) -> str:
    """What a legend calls an interval. One that rests on class-conditional noise says so."""
    return f"{ci_prob:.0%} interval" + ", if class-conditional" * (noise == "class-conditional")


def choose(
    classes: Any, among: pd.Index, priority: ArrayLike, most: int, which: str
) -> tuple[IntArray, str]:
    """The positions of the classes asked for; by default all, or the `most` first in priority.

    If that leaves some out unasked, the text ends a title by saying `which` are shown.
    """
    if classes is not None:
        return positions(classes, among), ""
    if len(among) <= most:
        return np.arange(len(among)), ""
    first = np.argsort(-np.asarray(priority), kind="stable")[:most]
    return first, f"\n(the {most} {which}, of {len(among)})"


def positions(classes: Any, among: pd.Index) -> IntArray:
    """The positions of the class or classes that the user named."""
    names = list(classes) if pd.api.types.is_list_like(classes) else [classes]
    if not names:
        raise InputError("classes is empty. Name at least one class, or leave it out.")
    return np.array([class_position(name, among, "classes") for name in names])


def panels(
    count: int, size: tuple[float, float], *, wrap: int = 3, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels of about this size in inches, `wrap` to a row."""
    n_rows = -(-count // wrap)
    n_columns = -(-count // n_rows)
    figure = new_figure(max(size[0] * n_columns + 1, 7.5), size[1] * n_rows + 1.2)
    grid = figure.subplots(n_rows, n_columns, squeeze=False, **shared)
    axes: list[Axes] = list(grid.flat)
    for spare in range(count, len(axes)):
        axes[spare].remove()
        axes[spare - n_columns].tick_params(labelbottom=True)
    for ax in axes[:count]:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes[:count]


def finish(figure: Figure, title: str, legend: Sequence[Artist] = ()) -> Figure:
    """Add the title, and below the panels a legend: by default, of what the first has labelled."""
    figure.suptitle(title)
    if handles := legend or figure.axes[0].get_legend_handles_labels()[0]:
        figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    return figure
