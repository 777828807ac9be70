"""Programs written against a release keep working, and the files that it saved open whole."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from released import surface

import bayes_decontam as bd

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("released/*/surface.json"))
SAVED = [path for release in RELEASES for path in sorted(release.glob("*.nc"))]

pytestmark = pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning")


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def released(request):
    return json.loads((request.param / "surface.json").read_text("utf-8"))


def lost(before, now):
    """What the record lists, level by level, that is gone now."""
    if isinstance(before, list):
        return [entry for entry in before if entry not in now]
    return [
        f"{key}: {entry}"
        for key in before
        for entry in (lost(before[key], now[key]) if key in now else ["all"])
    ]


def breaks(before, now):
    """Why a call that fitted the parameters `before` might not fit those of `now`."""
    positional = [p for p in before if "POSITIONAL" in p]
    moved = [] if now[: len(positional)] == positional else ["the order of the arguments"]
    demanded = [p for p in now if p not in before and p.endswith("required") and "VAR_" not in p]
    return lost(before, now) + moved + demanded


def test_a_changed_signature_is_noticed():
    before = surface.parameters(lambda a, b=1, *, c=2: None)
    assert not breaks(before, surface.parameters(lambda a, b=1, d=0, *, e=3, c=2: None))
    for changed in (
        lambda a, b=1: None,
        lambda a, d=0, b=1, *, c=2: None,
        lambda a, b=1, *, c=3: None,
        lambda a, b=1, *, c=2, d: None,
    ):
        assert breaks(before, surface.parameters(changed))


def test_paths_and_signatures_are_kept(released):
    for path, members in released["paths"].items():
        now = surface.offered(path)
        assert members.keys() <= now.keys(), path
        for name, before in members.items():
            assert before is None or not breaks(before, now[name]), f"{path} {name}"


def test_flags_are_kept(released):
    assert lost(released["flags"], surface.flags()) == []


def test_groups_and_columns_of_fits_are_kept(released):
    sim, fits = surface.small_fits()
    now = {name: surface.layouts(fit, sim) for name, fit in fits.items()}
    assert lost(released["fits"], now) == []


def test_groups_and_columns_of_other_results_are_kept(released):
    assert lost(released["others"], surface.other_layouts()) == []


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_saved_fit_opens_whole_and_saves_again(path, tmp_path):
    stored = xr.load_datatree(path, engine="h5netcdf")
    bd.load(path).save(tmp_path / "again.nc")
    for fit in (bd.load(path), bd.load(tmp_path / "again.nc")):
        for group in stored.children.keys() - {"cells", "rows", "point_estimate"}:
            for name, variable in stored[group].data_vars.items():
                np.testing.assert_array_equal(fit.idata[group][name], variable)
        xr.testing.assert_equal(fit.point_estimate, stored["point_estimate"].to_dataset())
        for name in ("given", "scores", "verified"):
            np.testing.assert_array_equal(getattr(fit.data.rows, name), stored["rows"][name])
        verdicts = json.loads(stored.attrs["bayes_decontam"])["verdicts"]
        assert {v["name"]: v["status"] for v in verdicts}.items() <= {
            name: verdict.status for name, verdict in fit.check().items()
        }.items()

    sim = bd.simulate(rows_per_label=200, random_seed=0)
    recorded = json.loads((path.parent / "surface.json").read_text("utf-8"))["fits"][path.stem]
    assert lost(recorded, surface.layouts(fit, sim)) == []
    assert fit.compare().index[0] == "good"
    assert fit.label_issues().index[1] == "tree 1"
    updated = fit.update({"tree 1": fit.classes[sim.true[1]]})
    assert updated.data.n_verified == fit.data.n_verified + 1
    assert "wrong" in str(fit)
