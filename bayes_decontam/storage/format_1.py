"""Reading format 1, in which only a `Fit` could be saved."""

import json
from typing import Any

import pandas as pd
import xarray as xr

from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.cells.calibration import Calibration
from bayes_decontam.cells.ladders import Cells
from bayes_decontam.cells.ranking import Ranking
from bayes_decontam.data import Data, Rows
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.results.fit import Fit
from bayes_decontam.sampling.inference import Sampling
from bayes_decontam.storage.packing import as_index, from_parquet


def migrate(tree: xr.DataTree) -> Fit:
    """The fit in a file of format 1. What the format lacks takes its default."""
    settings = json.loads(tree.attrs["bayes_decontam"])
    arrays = {name: a.to_numpy() for name, a in tree["cells"].to_dataset().items()}
    calibration = Calibration(bias=arrays["bias"], **settings["calibration"])
    ranking = Ranking(arrays["weights"], arrays["offset"])
    # `format_2.migrate` makes up for missing rows.
    rows: Any = (
        _unpack_rows(tree["rows"].to_dataset(), settings["rows"]) if "rows" in settings else None
    )
    data = Data(
        classes=pd.Index(settings["classes"]),
        cells=Cells(calibration, ranking, arrays["label_share"], arrays["edges"], arrays["cuts"]),
        counts=arrays["counts"],
        rows=rows,
        design_effect=settings["design_effect"],
        findings=tuple(Verdict(**fields) for fields in settings["findings"]),
    )
    # The estimate that this fit used, whatever a later release would make of the counts.
    vars(data)["point_estimate"] = tree["point_estimate"].to_dataset()
    assumptions = Assumptions(
        support_verdict=Verdict(**settings["support_verdict"]),
        pure=arrays["pure"],
        beliefs=arrays["beliefs"],
        **settings["assumptions"],
    )
    idata = tree.drop_nodes(["cells", "point_estimate", "rows"], errors="ignore")
    del idata.attrs["bayes_decontam"], idata.attrs["format_version"]
    verdicts = tuple(Verdict(**fields) for fields in settings["verdicts"])
    return Fit(idata, data, assumptions, Sampling(**settings["sampling"]), verdicts)


def _unpack_rows(stored: xr.Dataset, settings: dict[str, Any]) -> Rows:
    arrays = {str(name): array.to_numpy() for name, array in stored.items()}
    names: pd.Index
    if "range" in settings:
        names = pd.RangeIndex(*settings["range"])
    else:
        names = as_index(from_parquet(arrays["index_parquet"]))
    index = RowIndex(
        names.set_names(settings["levels"]), arrays.get("labelled"), settings["by_label"]
    )
    predictions = {
        name: arrays[f"predictions_{n}"] for n, name in enumerate(settings["classifiers"])
    }
    names_kept = ("given", "ladder", "rung", "verified", "scores")
    columns: dict[str, Any] = {name: arrays[name] for name in names_kept}
    return Rows(index=index, predictions=predictions, **columns)
