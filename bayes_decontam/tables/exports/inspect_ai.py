"""Inspect's logs: one JSON object, or a zip with its header and a file for each sample."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.tables.exports import harness
from bayes_decontam.tables.exports.tool import Row, Tool

# Inspect compresses with Zstandard.
if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_NAME = "Inspect"
_USED = ("id", "epoch", "input", "choices", "target", "output", "scores", "error")


def unzipped(path: Path) -> Row:
    """An .eval file as the object of a JSON log, less the transcripts, which may be huge."""
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is there twice, and the last counts.
            names = dict.fromkeys(archive.namelist())
            # A run that was cut short has no header.
            header = "header.json" if "header.json" in names else "_journal/start.json"
            files = (n for n in names if n.startswith("samples/") and n.endswith(".json"))
            samples = (json.loads(archive.read(name)) for name in files)
            kept = [{key: each[key] for key in _USED if key in each} for each in samples]
            return {"eval": json.loads(archive.read(header))["eval"], "samples": kept}
    except (zipfile.BadZipFile, ZstdError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or no log of Inspect ({error}). Restore it."
        ) from error


def _is_log(record: Row) -> bool:
    return isinstance(record.get("eval"), dict) and {"task", "model"} <= set(record["eval"])


def _unnest(logs: Sequence[Row]) -> tuple[list[Row], list[str]]:
    rows = [_row(each["eval"], sample) for each in logs for sample in each.get("samples") or ()]
    scores = (name for row in rows for name in row if name.startswith("scores."))
    if not (verdicts := dict.fromkeys(n for n in scores if not n.endswith(".explanation"))):
        raise InputError(
            f"Inspect's log of {logs[0]['eval']['model']} has no scored samples. Run inspect "
            "score on it, or run the task again with its samples logged."
        )
    return rows, list(verdicts)


def _row(run: Row, sample: Row) -> Row:
    output, scores = sample.get("output") or {}, dict(_scores(sample))
    replies = [choice["message"] for choice in output.get("choices", ())]
    # An error after the reply is the scorer's.
    lost = sample.get("error") and not (replies or scores)
    return {
        harness.HARNESS: _NAME,
        harness.SYSTEM: run["model"],
        harness.QUESTION: f"{run['task']} {sample['id']}",
        harness.REPEAT: f"epoch {sample.get('epoch', 1)}",
        "task": run["task"],
        "input": "\n".join([_text(sample.get("input")), *(sample.get("choices") or ())]),
        "target": harness.written(sample.get("target")),
        "output": output.get("completion") or _text(replies[:1]),
        harness.NO_ANSWER: sample["error"].get("message") or harness.FAILED if lost else "",
    } | scores


def _scores(sample: Row) -> Iterator[tuple[str, Any]]:
    for scorer, score in (sample.get("scores") or {}).items():
        value, name = score.get("value"), f"scores.{scorer}.value"
        parts = {f"{name}.{k}": v for k, v in value.items()} if isinstance(value, dict) else None
        for key, part in (parts or {name: value}).items():
            # Inspect counts "no answer" as incorrect.
            cell = harness.written(part) if isinstance(part, list | dict) else part
            yield key, "I" if cell == "N" else cell
        yield f"scores.{scorer}.explanation", score.get("explanation")


def _text(content: Any) -> str:
    """Of a string, of messages, or of a message's parts."""
    if isinstance(content, list):
        return "\n\n".join(filter(None, map(_text, content)))
    if isinstance(content, dict):
        return _text(content.get("content", content.get("text")))
    return harness.written(content)


TOOL = Tool(harness.unnested, _is_log, _unnest)
