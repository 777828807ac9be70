"""Results of formats 1 and 2, whose posterior could be the class-conditional one by default."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.data import UNVERIFIED, Data, Rows
from bayes_decontam.data.sample import SampleIndex
from bayes_decontam.inputs.candidates import read_candidates
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.results.crowd import CrowdFit
from bayes_decontam.results.fit import Fit
from bayes_decontam.results.partial import PartialFit
from bayes_decontam.results.result import Result
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.truth.candidate_sets import set_of_each

_OF_THE_TRUTH_MODEL = ("posterior", "class_conditional", "truth", "truth_sample_stats")
_EARLIER_PRIOR = Verdict(
    "earlier_prior",
    "note",
    "This posterior was drawn from an earlier release's prior. Answers by row, evaluations and "
    "audits use today's, so their totals may differ from it.",
    "update({}) draws the posterior again.",
)


def migrate(result: Result) -> Result:
    """The same draws, in the groups that they would have today."""
    if not isinstance(result, Fit | CrowdFit):
        return result
    if not result.data.rows:
        data = replace(result.data, rows=_lines_of_cells(result.data))
        vars(data)["point_estimate"] = result.data.point_estimate
        result = replace(result, data=data)
    noise = result.noise if isinstance(result, Fit) else "hard-cases"
    groups = {name: node.to_dataset() for name, node in result.idata.children.items()}
    if noise == "class-conditional":
        # Such a fit no longer makes the truth model's answer, but keeps one that it has.
        groups = {"truth_posterior" if k == "hard_cases" else k: v for k, v in groups.items()}
    elif "hard_cases" in groups and result.idata.attrs.get("noise") != "hard-cases":
        groups["class_conditional"] = groups["posterior"]
        groups["posterior"] = groups.pop("hard_cases")
        result = replace(result, verdicts=(*result.verdicts, _EARLIER_PRIOR))
    else:
        groups.pop("hard_cases", None)  # It repeated the posterior.
    idata = xr.DataTree.from_dict(_with_own_draws(groups, result))
    idata.attrs = {**result.idata.attrs, "noise": noise}
    return replace(result, idata=idata)


def partial_fit(
    idata: xr.DataTree, verdicts: tuple[Verdict, ...], _probabilities: pd.DataFrame
) -> PartialFit:
    """Partial labels had only their first stage, and of the rows only their probabilities."""
    from bayes_decontam.problems.weak.labels import as_data

    sets, candidates = idata["constant_data"].to_dataset(), _probabilities > 0
    row_set = set_of_each(candidates.to_numpy(), sets["members"].to_numpy())
    # Of any weights, only each set's total was kept.
    weight = sets["rows"].to_numpy()[row_set] / np.bincount(row_set)[row_set]
    read = read_candidates(
        candidates, classes=candidates.columns, sample_weight=weight if np.ptp(weight) else None
    )
    idata.attrs["noise"], sizes = "class-conditional", idata["posterior"].sizes
    sampling = Sampling(sizes["draw"], sizes["chain"], 0)
    return PartialFit(idata, verdicts, as_data(read, _probabilities.to_numpy()), sampling)


def _with_own_draws(groups: dict[str, xr.Dataset], result: AboutRows) -> dict[str, xr.Dataset]:
    """The first stage's groups take a prefix where they do not belong to the posterior's draws."""
    if "class_conditional" not in groups:
        return groups
    thinned = groups["posterior"].sizes["draw"] != groups["class_conditional"].sizes["draw"]
    if not (result.data.n_verified or thinned):
        return groups
    kept = (*_OF_THE_TRUTH_MODEL, "constant_data")
    moved = {k if k in kept else f"class_conditional_{k}": group for k, group in groups.items()}
    if "truth_sample_stats" in groups:
        moved["sample_stats"] = groups["truth_sample_stats"]
    return moved


def _lines_of_cells(data: Data) -> Rows:
    """A fit from Dask once kept only its counts. A nameless line stands for each of them."""
    ladder, rung, given = cell = np.nonzero(data.counts)
    lines, labels = np.arange(len(given)), data.counts[ladder, rung] + 0.5
    index = SampleIndex(pd.RangeIndex(len(lines)), None, False, lines, 0, repeats=True)
    scores = (labels / labels.sum(axis=1, keepdims=True)).astype(np.float32)
    unverified = np.full(len(lines), UNVERIFIED)
    return Rows(index, given, scores, ladder, rung, unverified, frequency=1.0 * data.counts[cell])
