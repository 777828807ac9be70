"""A result as one netCDF file: its DataTree, with its other fields in one further group."""

import hashlib
import io
import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayes_decontam._base.atomic import atomic_path, uninterrupted
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.results.result import Result
from bayes_decontam.storage import format_1, format_2
from bayes_decontam.storage.packing import UnknownTypeError, pack, unpack

FORMAT_VERSION = 3
# The name of the further group, and of the attribute that describes it.
_OURS = "bayes_decontam"
# A file ends with this name and its checksum, past the end that HDF5 knows of. The name is an
# attribute too, so that a file whose end is damaged cannot pass for one of a format that had none.
_CHECKSUM = "bayes_decontam_sha256"
_TRAILER_BYTES = len(_CHECKSUM) + 64


def write(path: str | PathLike[str], result: Result) -> None:
    """Write a result, whole or not at all."""
    path = Path(path)
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot save to {path}: name a file in a folder that exists.")
    groups: dict[str, xr.Dataset] = {}
    description = json.dumps(pack(result, "", groups))
    tree = result.idata.copy()
    tree[_OURS] = xr.DataTree.from_dict(groups)
    tree.attrs = {
        _CHECKSUM: "at the end of the file",
        **tree.attrs,
        "format_version": FORMAT_VERSION,
        _OURS: description,
    }
    compressed = {
        node.path: {
            name: {"zlib": True}
            for name, variable in node.data_vars.items()
            if variable.dtype.kind in "fiub" and _mostly_blank(variable.to_numpy())
        }
        for node in tree.subtree
    }
    # HDF5 crashes when the disk is full, so it writes to memory and Python writes to the disk.
    # A Ctrl-C that landed in one of h5py's finalisers would be dropped.
    with uninterrupted():
        content = tree.to_netcdf(engine="h5netcdf", encoding=compressed)
    with atomic_path(path) as partial:
        partial.write_bytes(content)
        with partial.open("ab") as file:
            file.write(_trailer(content))


def _trailer(content: memoryview) -> bytes:
    return (_CHECKSUM + hashlib.sha256(content).hexdigest()).encode()


def _mostly_blank(values: NDArray[Any]) -> bool:
    """Whether a large array is worth compressing, as tables of classes by classes are."""
    return values.size > 100_000 and bool(np.mean(np.abs(values.flat[::101]) > 0) < 0.1)


def read(path: str | PathLike[str]) -> Result:
    """Read a result, or refuse the file by name."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Pass the path that the fit was saved to.")
    content = Path(path).read_bytes()
    try:
        # Before it is parsed, since damage can send HDF5 into an endless loop.
        body, trailer = memoryview(content)[:-_TRAILER_BYTES], content[-_TRAILER_BYTES:]
        if _CHECKSUM.encode() in content and trailer != _trailer(body):
            raise ValueError("its checksum shows that it has changed since it was saved")
        with uninterrupted():
            tree = xr.load_datatree(io.BytesIO(content), engine="h5netcdf")
        if _OURS not in tree.attrs:
            raise InputError(f"{path} is not a saved fit. Pass a file that save wrote.")
        if (found := tree.attrs["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {found}, which is newer than this release reads "
                f"({FORMAT_VERSION}). Upgrade bayes-decontam."
            )
        result = format_1.migrate(tree) if found == 1 else _unpack(tree)
        return format_2.migrate(result) if found <= 2 else result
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
    idata.attrs.pop(_CHECKSUM, None)
    result = unpack(json.loads(idata.attrs.pop(_OURS)), groups, idata=idata)
    if not isinstance(result, Result):
        raise TypeError(f"it holds a {type(result).__name__}")
    return result
