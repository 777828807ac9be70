"""A Parquet file, whose columns are read one at a time."""

from pathlib import Path

import pandas as pd

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.inputs.parquet import index_columns, open_parquet, stored_index, unreadable
from bayes_decontam.tables.rows import refuse_repeated
from bayes_decontam.tables.table import Layout, Table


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

    def load(name: str) -> pd.Series:
        try:
            with open_parquet(path) as file:
                values = file.read([name])[name]
        except (OSError, pyarrow.ArrowException) as error:
            raise unreadable(path, error) from error
        if pyarrow.types.is_decimal(values.type):
            values = values.cast("float64")
        column: pd.Series = values.to_pandas()
        return column.set_axis(pd.RangeIndex(1, len(column) + 1)).rename(name)

    return Table(
        path=path,
        layout=layout,
        names=schema.names,
        n_rows=n_rows,
        load=load,
        row_names=index_columns(schema),
        index=stored_index(path),
        streams=True,
    )
