"""An audit's rows as tasks for Label Studio, and the answers in its export of them."""

import json
import re
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

from bayes_decontam._base.atomic import atomic_files
from bayes_decontam._base.verdicts import InputError
from bayes_decontam.tables.table import Table
from bayes_decontam.tables.values import as_text

# Label Studio would take the name "true" for a boolean.
_CONTROL = "verified_class"
_MEDIA = {
    "Image": r"(?i).+\.(?:png|jpe?g|gif|webp|bmp|svg)(?:\?.*[^…])?",
    "Audio": r"(?i).+\.(?:wav|mp3|flac|ogg|m4a)(?:\?.*[^…])?",
}
_ADDRESS = re.compile(r"(?i)[a-z][a-z0-9+-]+://|/data/(?:upload|local-files)/")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_MOST_LISTED = 20


def write_tasks(
    sheet: pd.DataFrame, context: pd.DataFrame | None, classes: pd.Index, path: Path
) -> None:
    """Write a sheet's rows to `path`, and the labelling configuration beside it as ``.xml``."""
    data = {name: sheet[name].map(str).tolist() for name in sheet.columns.drop("true")}
    view = Element("View")
    SubElement(view, "Style").text = ".htx-text { white-space: pre-wrap; }"
    shown = sheet[["row"]].map(str) if context is None or context.empty else context
    if "given" in sheet:
        shown = shown.assign(**{"given label": data["given"]})
    for number, (name, column) in enumerate(shown.items(), 1):
        # The number keeps a field apart from the others, and from those that an export adds.
        field = f"{re.sub('[^A-Za-z0-9]+', '_', str(name))}_{number}"
        cells = column.astype("str").fillna("")
        tag = _tag(as_text(cells).dropna())
        data[field] = list(cells if tag == "Text" else map(_address, cells.str.strip()))
        SubElement(view, "Header", value=_literal(name))
        SubElement(view, tag, name=field, value=f"${field}")
    view.append(_choices(list(map(str, classes)), view[2].attrib["name"]))
    indent(view)
    tasks = [
        {"data": dict(zip(data, row, strict=True))} for row in zip(*data.values(), strict=True)
    ]
    texts = {
        path.name: json.dumps(tasks, ensure_ascii=False, indent=1),
        path.with_suffix(".xml").name: _NOT_XML.sub("", tostring(view, encoding="unicode")),
    }
    with atomic_files(path.parent, texts) as staging:
        for name, text in texts.items():
            (staging / name).write_text(f"{text}\n", encoding="utf-8")


def _tag(cells: pd.Series) -> str:
    fitting = (tag for tag, pattern in _MEDIA.items() if cells.str.fullmatch(pattern).all())
    return next(fitting, "Text") if len(cells) else "Text"


def _address(cell: str) -> str:
    """A browser cannot open a path, so Label Studio has to serve the file."""
    if not cell or _ADDRESS.match(cell):
        return cell
    return "/data/local-files/?d=" + quote(cell.replace("\\", "/").lstrip("/"))


def _choices(names: list[str], subject: str) -> Element:
    choices = Element("Choices", name=_CONTROL, toName=subject, choice="single", required="true")
    if len(names) > _MOST_LISTED:
        choices.set("layout", "select")
    for name in dict.fromkeys([*names, "can't tell"]):
        # An alias is what the export holds.
        alias = {"alias": name} if "$" in name else {}
        SubElement(choices, "Choice", {"value": _literal(name)} | alias)
    return choices


def _literal(name: object) -> str:
    """Label Studio puts a task's field in place of "$word", and has no escape for it."""
    return str(name).replace("$", "\N{FULLWIDTH DOLLAR SIGN}")


def with_answers(cells: pd.DataFrame, export: Table) -> pd.DataFrame:
    """The sheet's `cells` in an export, with the columns ``true`` and ``checker``."""
    if _CONTROL not in export.names:
        raise InputError(
            f"{export.path} holds no answer under {_CONTROL!r}. Export the tasks once some are "
            "answered, from a project with the labelling configuration that audit wrote."
        )
    true, who, order = (
        as_text(export.load(name)) for name in (_CONTROL, "annotator", "annotation_id")
    )
    checker = who.str.replace(r"^(\d+)(?:\.0)?$", r"annotator \1", regex=True)
    if "checker" in cells:
        # A plan's name goes to whoever answered first, so it stays theirs in a later export.
        planned = cells["checker"]
        by_time = pd.to_numeric(order[true.notna()], errors="coerce").sort_values().index
        first = planned.map(checker[by_time].groupby(planned).first())
        checker = checker.mask(checker == first, planned)
    return cells.assign(true=true, checker=checker)
