"""The truth model's terms for cells of a table of tags, in place of those for labels.

They read the lifts from the fit's rows, which is safe as tags never come from Dask.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bayes_decontam._base.arrays import FloatArray, IntArray
from bayes_decontam._base.grouping import cross_table
from bayes_decontam.data import Data
from bayes_decontam.truth.design import Effect, Entries, Term, Weight
from bayes_decontam.truth.evidence import Evidence

# A weight of a half on a tag's log odds makes as many of its cells missed as spurious. With no
# weight on the label, errors grow with the root of a tag's use; with -0.5, in step with it.
_SHARE, _USE = (0.6, 0.6), (-0.25, 0.4)
_LEAN_OF_ALL, _LEAN, _LABEL = (1.0, 0.3), (0.5, 0.4), (0.5, 0.6)
# Wrong tags flatten what is fitted to them, so a row's lift may count for more than it says.
_LIFTS = {"other_tags": (0.2, 0.4), "row": (1.2, 0.6), "flips": (1.0, 0.3)}
_OWN_LIFT = (0.25, 0.4)
_THEMES, _THEME = 2, (0.3, 0.6)


def tag_terms(data: Data, evidence: Evidence) -> Iterator[Term]:
    """How often each tag is missed or spurious, and in which rows."""
    assert data.slices is not None
    assert data.raters is not None
    tags, n_tags = {"slice": list(data.slices)}, len(data.slices)
    counts = cross_table(_tag(evidence), evidence.given, (n_tags, 2), evidence.sizes)
    lifts = dict(zip(data.raters, np.asarray(data.rows.ratings).T, strict=True))
    themes = _themes(lifts["row" if "row" in lifts else "other_tags"].reshape(-1, n_tags))

    def weight(name: str, values: Callable[..., FloatArray], prior: tuple[float, float]) -> Weight:
        """The log odds under flips have weighed all the rest already."""
        weighed = "flips" in lifts and name != "flips"
        return Weight(name, values, (0.0, prior[1]) if weighed else prior)

    def by_use(items: Evidence) -> FloatArray:
        use = np.log(counts + 1) @ [-1, 1]
        own = (use - use.mean())[_tag(items), None]
        return np.where(items.classes == items.given[:, None], own, 0.0)

    def by_label(items: Evidence) -> list[Entries]:
        # A tag may be spurious nearly wherever it is given, but is seldom missed on most rows.
        level = _tag(items) * 2 + items.given
        return [Entries.on_class(items, items.given, level, 1 + 0.75 * items.given)]

    def lift(items: Evidence, name: str) -> FloatArray:
        return np.outer(lifts[name][items.row], [0, 1])

    def by_lift(items: Evidence, name: str) -> list[Entries]:
        return [_towards_present(items, _tag(items), lifts[name][items.row])]

    def by_theme(items: Evidence) -> list[Entries]:
        each = enumerate(themes[items.row // n_tags].T)
        return [_towards_present(items, _tag(items) * _THEMES + n, own) for n, own in each]

    yield Weight("class_conditional", lambda items: np.log(items.informed + 1e-7), (0, 0))
    yield weight("tag_share", lambda items: np.log(counts + 1)[_tag(items)], _SHARE)
    yield weight("tag_use", by_use, _USE)
    yield Effect("lean", {}, lambda items: [_towards_present(items, 0)], _LEAN_OF_ALL)
    yield Effect("tag_lean", tags, lambda items: [_towards_present(items, _tag(items))], _LEAN)
    yield Effect("tag_label", tags | {"given": list(data.classes)}, by_label, _LABEL)
    for name in lifts:
        yield weight(name, partial(lift, name=name), _LIFTS[name])
        if name != "flips":
            yield Effect(f"tag_{name}", tags, partial(by_lift, name=name), _OWN_LIFT)
    yield Effect("tag_theme", tags | {"theme": range(_THEMES)}, by_theme, _THEME)


def _themes(lifts: FloatArray) -> FloatArray:
    """The main ways in which rows differ over all their tags, as standard scores.

    Verified rows can tie a tag to these where its given cells are too poor to learn from.
    """
    centred = lifts - lifts.mean(axis=0)
    themes = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -_THEMES:]
    return np.asarray((themes / (themes.std(axis=0) + 1e-3)).clip(-3, 3))


def _towards_present(items: Evidence, level: IntArray | int, by: FloatArray | float = 1) -> Entries:
    return Entries.on_class(items, np.ones_like(items.given), level, by)


def _tag(items: Evidence) -> IntArray:
    return np.asarray(items.slice, dtype=np.intp)
