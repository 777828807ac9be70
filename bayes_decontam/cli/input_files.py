"""The files that a command names, as one table."""

import hashlib
from argparse import Namespace
from collections.abc import Collection, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.tables import Layout, Table, read_table
from bayes_decontam.tables.exports.tokens import as_tokens
from bayes_decontam.tables.people import as_one_crowd
from bayes_decontam.tables.stack import stacked, with_system

type Systems = Mapping[str, str | None]
"""The name that ``--systems`` gave each file, by a digest of its bytes."""


def paths_of(options: Namespace) -> list[Path]:
    """In the order given."""
    return [options.file, *getattr(options, "more_files", ())]


def read_files(
    options: Namespace, expected: str | None, like: Mapping[str, Any], taken: Collection[str]
) -> tuple[Table, Systems]:
    """The table, and what a fit keeps to know the files again. `like` is a fit's source."""
    known, crowd = like.get("files", {}), like.get("crowd", {})
    expected = crowd.get("answers", expected)
    layout = Layout(**{field.name: getattr(options, field.name) for field in fields(Layout)})
    paths = paths_of(options)
    names = getattr(options, "systems", None) or [None] * len(paths)
    if len(names) != len(paths):
        raise InputError(f"--systems needs a name for each of the {len(paths)} files, in order.")
    tables, systems = [], {}
    for path, name in zip(paths, names, strict=True):
        table = read_table(path, layout, expected=expected)
        key = _digest(path)
        if key in systems:
            raise InputError(f"{path} repeats an earlier file, and would count twice. Drop it.")
        systems[key] = name = name or known.get(key)
        tables.append(with_system(table, name) if name else table)
    if len(tables) > 1 and crowd.get("label"):
        tables = as_one_crowd(tables, crowd["label"], crowd["id"])
    if like.get("extended") and not tables[0].log:
        # An added file may lack a further judge, or the checkers' answers.
        for name in dict.fromkeys(name for table in tables for name in table.names):
            tables = [own if name in own.names else own.with_column(name, "") for own in tables]
    return as_tokens(stacked(tables, taken), expected), systems


def _digest(path: Path) -> str:
    # A pipe can be read only once, and a huge file need not be read whole.
    if not path.is_file():
        return path.name
    with path.open("rb") as file:
        return hashlib.sha256(file.read(2**26)).hexdigest()[:16]
