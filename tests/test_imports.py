"""Each public name loads by itself, and each library that the source imports is declared."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# Forking lets the processes share the slow imports of other libraries, and none of ours.
EACH_NAME = """
import os, sys
import pymc, sklearn.linear_model
import bayes_decontam as bd

assert [name for name in sys.modules if name.startswith("bayes_decontam.")] == []
for name in bd.__all__:
    if not os.fork():
        getattr(bd, name)
        os._exit(0)
    assert os.wait()[1] == 0, name
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_each_public_name_loads_in_a_process_of_its_own():
    done = subprocess.run([sys.executable, "-c", EACH_NAME], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def imported_libraries(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_each_imported_library_is_declared():
    def names(requirements):
        return {re.match(r"[\w-]+", each)[0].lower().replace("_", "-") for each in requirements}

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = names(project["dependencies"]).union(
        *map(names, project["optional-dependencies"].values())
    )
    files = (ROOT / "bayes_decontam").rglob("*.py")
    imported = {library for file in files for library in imported_libraries(file)}
    # From Python 3.14 on, compression is in the standard library.
    imported -= {"bayes_decontam", "compression", *sys.stdlib_module_names}
    providers = packages_distributions()
    assert {each for each in imported if not names(providers[each]) & declared} == set()
