"""Every file in the catalogue runs as a user would run it, and converges."""

import runpy
from pathlib import Path

import pytest

from bayes_decontam.sampling.diagnostics import convergence_verdict

MODELS = sorted((Path(__file__).parent.parent / "models").glob("*.py"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_model_runs_and_converges(path, capsys):
    result = runpy.run_path(str(path))["main"]()
    idata = getattr(result, "idata", result)
    reported = {"pi", "accuracy", "impurity"} & set(idata["posterior"].data_vars)
    assert convergence_verdict(idata, reported).ok
    assert capsys.readouterr().out.strip()
