"""A result as one netCDF file: its DataTree, with its other fields in one further group."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayes_decontam._base.atomic import atomic_path, uninterrupted
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.results import format_1
from bayes_decontam.results.packing import UnknownTypeError, pack, unpack
from bayes_decontam.results.result import Result

FORMAT_VERSION = 2
# The name of the further group, and of the attribute that describes it.
_OURS = "bayes_decontam"


def write(path: str | PathLike[str], result: Result) -> None:
    """Write a result, whole or not at all."""
    path = Path(path)
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot save to {path}: name a file in a folder that exists.")
    groups: dict[str, xr.Dataset] = {}
    description = json.dumps(pack(result, "", groups))
    tree = result.idata.copy()
    tree[_OURS] = xr.DataTree.from_dict(groups)
    tree.attrs = {**tree.attrs, "format_version": FORMAT_VERSION, _OURS: description}
    # With checksums a damaged number is an error, and not another answer.
    checksums = {
        node.path: {
            name: {"fletcher32": True, "zlib": _mostly_blank(variable.to_numpy())}
            for name, variable in node.data_vars.items()
            if variable.size and variable.ndim and variable.dtype.kind in "fiub"
        }
        for node in tree.subtree
    }
    # HDF5 crashes when the disk is full, so it writes to memory and Python writes to the disk.
    # A Ctrl-C that landed in one of h5py's finalisers would be dropped.
    with uninterrupted():
        content = tree.to_netcdf(engine="h5netcdf", encoding=checksums)
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def _mostly_blank(values: NDArray[Any]) -> bool:
    """Whether a large array is worth compressing, as tables of classes by classes are."""
    return values.size > 100_000 and bool(np.mean(np.abs(values.flat[::101]) > 0) < 0.1)


def read(path: str | PathLike[str]) -> Result:
    """Read a result, or refuse the file by name."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Pass the path that the fit was saved to.")
    try:
        with uninterrupted():
            tree = xr.load_datatree(path, engine="h5netcdf")
        if _OURS not in tree.attrs:
            raise InputError(f"{path} is not a saved fit. Pass a file that save wrote.")
        if (found := tree.attrs["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {found}, which is newer than this release reads "
                f"({FORMAT_VERSION}). Upgrade bayes-decontam."
            )
        return format_1.migrate(tree) if found == 1 else _unpack(tree)
    except InputError:
        raise
    except UnknownTypeError as error:
        raise InputError(
            f"{path} holds a {error}, which this release does not know. Upgrade bayes-decontam."
        ) from error
    except Exception as error:
        raise InputError(
            f"{path} is damaged or is not a saved fit ({error}). Restore it, or fit again."
        ) from error


def _unpack(tree: xr.DataTree) -> Result:
    groups = {name: node.to_dataset() for name, node in tree.children[_OURS].children.items()}
    idata = tree.drop_nodes(_OURS)
    del idata.attrs["format_version"]
    result: Result = unpack(json.loads(idata.attrs.pop(_OURS)), groups, idata=idata)
    return result
