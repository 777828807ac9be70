"""A fit as one netCDF file: its DataTree, with the cells and rows in further groups."""

import io
import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_decontam._base.atomic import atomic_path
from bayes_decontam._base.verdicts import InputError, Verdict
from bayes_decontam.cells.calibration import Calibration
from bayes_decontam.cells.ladders import Cells
from bayes_decontam.cells.ranking import Ranking
from bayes_decontam.data import Data, Rows
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.model.assumptions import Assumptions
from bayes_decontam.sampling.inference import Sampling

FORMAT_VERSION = 1

type Parts = tuple[xr.DataTree, Data, Assumptions, Sampling, tuple[Verdict, ...]]

_ROW_COLUMNS = ("given", "ladder", "rung", "verified")


def write(
    path: str | PathLike[str],
    idata: xr.DataTree,
    data: Data,
    assumptions: Assumptions,
    sampling: Sampling,
    verdicts: tuple[Verdict, ...],
) -> None:
    """Write the parts of a fit."""
    path = Path(path)
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot save to {path}: name a file in a folder that exists.")
    cells = data.cells
    settings: dict[str, Any] = {
        "classes": data.classes.tolist(),
        "design_effect": data.design_effect,
        "findings": [asdict(verdict) for verdict in data.findings],
        "verdicts": [asdict(verdict) for verdict in verdicts],
        "calibration": {"power": cells.calibration.power, "floor": cells.calibration.floor},
        "sampling": asdict(sampling),
        "support_verdict": asdict(assumptions.support_verdict),
        "assumptions": {k: getattr(assumptions, k) for k in ("support", "noise", "structure")},
    }
    tree = idata.copy()
    tree["cells"] = xr.Dataset(
        {
            "counts": (("ladder", "rung", "given"), data.counts),
            "cuts": (("ladder", "cut"), cells.cuts),
            "edges": ("cut", cells.edges),
            "label_share": ("given", cells.label_share),
            "bias": ("given", cells.calibration.bias),
            "weights": (("ladder", "given"), cells.ranking.weights),
            "offset": ("ladder", cells.ranking.offset),
            "pure": ("given", assumptions.pure),
            "beliefs": (("given", "true", "end"), assumptions.beliefs),
        }
    )
    tree["point_estimate"] = data.point_estimate
    if data.rows is not None:
        tree["rows"], settings["rows"] = _pack_rows(data.rows)
    tree.attrs = {
        **idata.attrs,
        "format_version": FORMAT_VERSION,
        "bayes_decontam": json.dumps(settings, default=np.generic.item),
    }
    # With checksums a damaged number is an error, and not another answer.
    checksums = {
        node.path: {
            name: {"fletcher32": True}
            for name, variable in node.data_vars.items()
            if variable.size and variable.ndim and variable.dtype.kind in "fiu"
        }
        for node in tree.subtree
    }
    with atomic_path(path) as partial:
        tree.to_netcdf(partial, engine="h5netcdf", encoding=checksums)


def read(path: str | PathLike[str]) -> Parts:
    """Read the parts of a fit, or refuse the file by name."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Pass the path that the fit was saved to.")
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
        if "bayes_decontam" not in tree.attrs:
            raise InputError(f"{path} is not a saved fit. Pass a file that Fit.save wrote.")
        if (found := tree.attrs["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {found}, which is newer than this release reads "
                f"({FORMAT_VERSION}). Upgrade bayes-decontam."
            )
        return _unpack(tree)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{path} is damaged or is not a saved fit ({error}). Restore it, or fit again."
        ) from error


def _unpack(tree: xr.DataTree) -> Parts:
    settings = json.loads(tree.attrs["bayes_decontam"])
    arrays = {name: a.to_numpy() for name, a in tree["cells"].to_dataset().items()}
    calibration = Calibration(bias=arrays["bias"], **settings["calibration"])
    ranking = Ranking(arrays["weights"], arrays["offset"])
    rows = _unpack_rows(tree["rows"].to_dataset(), settings["rows"]) if "rows" in settings else None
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
    return idata, data, assumptions, Sampling(**settings["sampling"]), verdicts


def _pack_rows(rows: Rows) -> tuple[xr.Dataset, dict[str, Any]]:
    arrays: dict[str, Any] = {name: ("row", getattr(rows, name)) for name in _ROW_COLUMNS}
    arrays["scores"] = (("row", "class"), rows.scores)
    for number, predicted in enumerate(rows.predictions.values()):
        arrays[f"predictions_{number}"] = ("row", predicted)
    if rows.index.labelled is not None:
        arrays["labelled"] = ("row", rows.index.labelled)
    names = rows.index.names
    settings = {
        "classifiers": list(rows.predictions),
        "by_label": rows.index.by_label,
        "levels": list(names.names),
    }
    if isinstance(names, pd.RangeIndex):
        settings["range"] = [names.start, names.stop, names.step]
    else:
        arrays["index_parquet"] = ("byte", np.frombuffer(_as_parquet(names), dtype=np.uint8))
    return xr.Dataset(arrays), settings


def _as_parquet(names: pd.Index) -> bytes:
    """Parquet keeps what netCDF loses of an index: levels, categories and time zones."""
    try:
        return (
            names.set_names([f"level {n}" for n in range(names.nlevels)])
            .to_frame(index=False)
            .to_parquet()
        )
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The rows' index cannot be saved ({error}). Give it one type, for instance with "
            "index.astype(str), and fit again."
        ) from error


def _unpack_rows(stored: xr.Dataset, settings: dict[str, Any]) -> Rows:
    arrays = {str(name): array.to_numpy() for name, array in stored.items()}
    names: pd.Index
    if "range" in settings:
        names = pd.RangeIndex(*settings["range"])
    else:
        levels = pd.read_parquet(io.BytesIO(arrays["index_parquet"].tobytes()))
        names = levels.set_index(list(levels.columns)).index
    index = RowIndex(
        names.set_names(settings["levels"]), arrays.get("labelled"), settings["by_label"]
    )
    predictions = {
        name: arrays[f"predictions_{n}"] for n, name in enumerate(settings["classifiers"])
    }
    columns = {name: arrays[name] for name in (*_ROW_COLUMNS, "scores")}
    return Rows(index=index, predictions=predictions, **columns)
