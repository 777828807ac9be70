"""A whole table in one JSON object, as pandas' ``to_json`` and ``to_dict`` lay it out."""

from typing import Any

from bayes_decontam.tables.rows import holds

INDEX = "row index"


def frame_rows(frame: dict[str, Any], expected: str | None) -> list[dict[str, Any]] | None:
    """The rows, with their names under `INDEX`. None if the object is no table."""
    parts = list(frame.values())
    try:
        match frame:
            case {"schema": {"fields": _}, "data": list(rows)}:
                return [{INDEX if k == "index" else k: v for k, v in dict(r).items()} for r in rows]
            case {"columns": list(names), "data": list(rows)}:
                named = zip(frame.get("index", range(len(rows))), rows, strict=True)
                return [{INDEX: at} | dict(zip(names, row, strict=True)) for at, row in named]
        if all(isinstance(part, list) for part in parts):
            return [dict(zip(frame, row, strict=True)) for row in zip(*parts, strict=True)]
    except (TypeError, ValueError):
        return None
    if not all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        return None
    if expected is None:
        by_row = len(frame) > len(parts[0]) and not all(map(str.isdigit, parts[0]))
    else:
        by_row = holds(parts[0], expected) and not holds(frame, expected)
    if by_row:
        return [{INDEX: at} | row for at, row in frame.items()]
    return [{INDEX: at} | {name: column[at] for name, column in frame.items()} for at in parts[0]]
