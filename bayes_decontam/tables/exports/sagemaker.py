"""SageMaker Ground Truth's manifests, in which each job's answer has a twin of metadata."""

from dataclasses import replace

from bayes_decontam.tables.exports.tool import Tool
from bayes_decontam.tables.table import Table


def _recognise(table: Table, _label: str | None) -> Table | None:
    jobs = {name.partition("-metadata.")[0] for name in table.names if "-metadata." in name}
    if not jobs or {"source", "source-ref"}.isdisjoint(table.names):
        return None
    # The address is no feature either: its folder is often the class.
    keys = {"source-ref", *jobs, *(f"{job}-metadata" for job in jobs)}
    return replace(table, bookkeeping=[n for n in table.names if n.split(".")[0] in keys])


TOOL = Tool(_recognise)
