"""A Parquet file, whose columns are read one at a time."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_decontam._base.verdicts import InputError, listing
from bayes_decontam.inputs.parquet import index_columns, open_parquet, stored_index
from bayes_decontam.tables.rows import refuse_repeated
from bayes_decontam.tables.table import Layout, Table

_WHOLE = re.compile(r"(\w*list<\w+: )?u?int\d")


def read_parquet(path: Path, layout: Layout) -> Table:
    """Read the names of the columns and of the rows."""
    import pyarrow

    if layout.header_row or layout.skip_rows:
        raise InputError("--header-row and --skip-rows do not apply to a Parquet file.")
    with open_parquet(path) as file:
        n_rows, schema = file.metadata.num_rows, file.schema_arrow
    refuse_repeated(path, schema.names)
    if n_rows == 0:
        raise InputError(f"{path} has a header but no rows.")
    lines = pd.RangeIndex(1, n_rows + 1)
    named = {} if layout.class_numbers else _class_names(schema)
    note = f"Read {listing(named)} by the file's class names. --class-numbers keeps the numbers."

    def load(name: str) -> pd.Series:
        with open_parquet(path) as file:
            if str(schema.field(name).type).startswith("struct<bytes: binary, path:"):
                # Hugging Face stores a picture or a sound beside its file's name.
                values = file.read([f"{name}.path"]).flatten()[0]
            else:
                values = file.read([name])[name]
        if pyarrow.types.is_decimal(values.type):
            values = values.cast("float64")
        column: pd.Series = values.to_pandas()
        if name in named:
            if not column.explode().dropna().isin(range(-1, len(named[name]))).all():
                raise InputError(
                    f"The column {name!r} of {path} holds numbers beyond the {len(named[name])} "
                    "classes that the file names. Pass --class-numbers."
                )
            classes = dict(enumerate(named[name]))
            if column.dtype == object:
                column = column.map(lambda own: list(map(classes.get, own)), na_action="ignore")
            else:
                column = column.map(classes).astype("str")
        return column.set_axis(lines).rename(name)

    return Table(
        path=path,
        layout=layout,
        names=schema.names,
        lines=lines,
        load=load,
        row_names=index_columns(schema),
        index=stored_index(path),
        notes=[note] if named else [],
        streams=True,
    )


def _class_names(schema: Any) -> dict[str, list[str]]:
    """By column, what Hugging Face's ``datasets`` calls its class numbers, alone or in lists."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        inner = {n: own.get("feature", own) for n, own in features.items() if isinstance(own, dict)}
        return {
            name: list(map(str, own["names"]))
            for name, own in inner.items()
            if isinstance(own, dict) and own.get("_type") == "ClassLabel"
            # Other programs keep the metadata when they drop a column, or write names into it.
            if name in schema.names and _WHOLE.match(str(schema.field(name).type))
        }
    except (TypeError, LookupError, ValueError, AttributeError):
        return {}
