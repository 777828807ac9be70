"""The examples of the manual run, page by page."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import bayes_decontam as bd

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if EXAMPLE.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        exec(compile(example, page.name, "exec"), namespace)
    plt.close("all")
    fits = [value for value in namespace.values() if isinstance(value, bd.Fit)]
    assert all(fit.check()["convergence"].ok for fit in fits)


def test_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in bd.__all__ if f".{name}\n" not in reference] == []
