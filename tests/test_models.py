"""Every file in the catalogue runs as a user would run it, and converges."""

import runpy
from pathlib import Path

import pytest

MODELS = sorted((Path(__file__).parent.parent / "models").glob("*.py"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_model_runs_and_converges(path, capsys):
    result = runpy.run_path(str(path))["main"]()
    assert result.check()["convergence"].ok
    assert capsys.readouterr().out.strip()
