"""A scorer's parts as a NumPy archive. Reading one builds the listed records and runs no code."""

import io
import json
from dataclasses import fields
from typing import Any

import numpy as np

from bayes_decontam.scorer.blending import Blend
from bayes_decontam.scorer.encoding import Categories, Encoder, Numbers, Scaling, Terms
from bayes_decontam.scorer.learners import Learner
from bayes_decontam.scorer.plain_models import Certain, Forest, Kernel, Linear, PlainModel

_RECORDS: dict[str, Any] = {
    record.__name__: record
    for record in (
        *(Encoder, Numbers, Categories, Terms, Scaling),
        *(Learner, PlainModel, Linear, Kernel, Forest, Certain, Blend),
    )
}


def write_archive(parts: dict[str, Any]) -> bytes:
    """Store JSON's types, arrays, slices and the listed records."""
    arrays: dict[str, Any] = {}

    def describe(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = value
            return {"@": ["array", name]}
        if isinstance(value, slice):
            return {"@": ["slice", [value.start, value.stop]]}
        content = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"@": [type(value).__name__, content]}

    description = np.frombuffer(json.dumps(parts, default=describe).encode(), dtype=np.uint8)
    np.savez_compressed(file := io.BytesIO(), allow_pickle=False, description=description, **arrays)
    return file.getvalue()


def read_archive(content: bytes) -> dict[str, Any]:
    """Rebuild what `write_archive` stored."""
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:

        def rebuild(entry: dict[str, Any]) -> Any:
            match entry:
                case {"@": ["array", name]}:
                    return arrays[name]
                case {"@": ["slice", ends]}:
                    return slice(*ends)
                case {"@": [kind, parts]}:
                    if kind not in _RECORDS:
                        raise LookupError(f"it holds a {kind}, which this release does not know")
                    return _RECORDS[kind](**parts)
            return entry

        return dict(json.loads(arrays["description"].tobytes(), object_hook=rebuild))
