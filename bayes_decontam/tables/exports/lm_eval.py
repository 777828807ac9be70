"""lm-evaluation-harness's samples. Only the file's name and folder tell the task and the model."""

import re
from collections.abc import Sequence
from typing import Any

from bayes_decontam.tables.exports import harness
from bayes_decontam.tables.exports.tool import Row, Tool
from bayes_decontam.tables.table import Table

_NAME = "lm-evaluation-harness"
_FILE = re.compile(r"samples_(.+?)(?:_\d{4}-\d\d-\d\dT.*|\.json.*)")
# Older versions do not list a sample's metrics.
_NO_METRICS = ("doc_id", "target")


def _is_log(record: Row) -> bool:
    return {"doc_id", "doc", "filtered_resps"} <= set(record)


def _unnest(samples: Sequence[Row]) -> tuple[list[Row], list[str]]:
    """A document comes once for each filter, and each filter is a scorer."""
    rows: dict[Any, Row] = {}
    metrics: Row = {}
    for sample in samples:
        kind = sample.get("filter", "none")
        own = {
            name if kind == "none" else f"{name},{kind}": float(sample[name])
            for name in sample.get("metrics") or sample
            if name not in _NO_METRICS and isinstance(sample.get(name), int | float)
        }
        rows.setdefault(sample["doc_id"], _row(sample)).update(own)
        metrics |= own
    return list(rows.values()), list(metrics)


def _row(sample: Row) -> Row:
    requests = sample.get("arguments") or [[""]]
    if isinstance(requests, dict):
        requests = [list(request.values()) for request in requests.values()]
    replies = sample.get("resps") or sample["filtered_resps"]
    while isinstance(replies, list) and len(replies) == 1:
        replies = replies[0]
    prompt, output = requests[0][0], harness.written(replies)
    if len(requests) > 1 and isinstance(requests[0][-1], str):
        # Multiple choice: the model's answer is the likeliest continuation.
        likelihoods = [float(reply[0]) for reply in sample["filtered_resps"]]
        prompt += "".join(f"\n{at}:{request[-1]}" for at, request in enumerate(requests))
        best = likelihoods.index(max(likelihoods))
        output = f"{best}:{requests[best][-1]}"
    texts = {"input": harness.written(prompt), "target": harness.written(sample.get("target"))}
    return {harness.HARNESS: _NAME, "doc_id": sample["doc_id"], **texts, "output": output}


def _recognise(table: Table, label: str | None) -> Table | None:
    if (log := harness.unnested(table, label)) is None or "doc_id" not in table.names:
        return None
    named, documents = _FILE.fullmatch(table.path.name), table.load("doc_id")
    # A renamed file is most likely named after its model.
    task, model = (
        (named[1], table.path.parent.resolve().name) if named else ("doc", table.path.stem)
    )
    log = log.with_column(harness.SYSTEM, model.replace("__", "/"))
    return log.with_column(harness.QUESTION, f"{task} " + documents).with_column("task", task)


TOOL = Tool(_recognise, _is_log, _unnest)
