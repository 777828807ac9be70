"""The classifier's verdicts, gathered from its steps."""

import json
from collections.abc import Iterable
from dataclasses import replace

import xarray as xr

from bayes_decontam._base.verdicts import Checks, Verdict

_GRAVITY = ("pass", "note", "fail")
# The usual remedy is to cross-validate, which the classifier has done.
_OUT_OF_FOLD = (
    "They are out of fold, so either related rows lie in different folds (pass groups), or the "
    "estimator beats the scorer (pass it as scorer too), or the labels are nearly clean."
)


def classifier_checks(
    of_fit: Iterable[Verdict], risks: xr.DataTree, own: Iterable[Verdict]
) -> Checks:
    """The verdicts of the fit, of `risks` and of the classifier. Of one name, the gravest stays."""
    of_risks = [Verdict(**each) for each in json.loads(risks.attrs["verdicts"])]
    kept: dict[str, Verdict] = {}
    for verdict in (*of_fit, *map(_with_own_remedy, of_risks), *own):
        rivals = verdict, kept.get(verdict.name, verdict)
        kept[verdict.name] = max(rivals, key=lambda each: _GRAVITY.index(each.status))
    return Checks(kept.values())


def _with_own_remedy(verdict: Verdict) -> Verdict:
    doubted = verdict.name == "predictions" and verdict.status != "pass"
    return replace(verdict, remedy=_OUT_OF_FOLD) if doubted else verdict
