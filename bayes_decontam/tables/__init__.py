"""The files that people have, as typed columns: CSV, TSV, JSON, Excel and Parquet."""

from bayes_decontam.tables.files import read_table
from bayes_decontam.tables.table import Layout, Table

__all__ = ["Layout", "Table", "read_table"]
