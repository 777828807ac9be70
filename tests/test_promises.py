"""Programs written against a release keep working, and the files that it saved open whole."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from released import examples, surface

import bayes_decontam as bd
from bayes_decontam.storage.packing import pack

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("released/*/surface.json"))
SAVED = [path for release in RELEASES for path in sorted(release.glob("*.nc"))]
FITS = [path for path in SAVED if path.stem in ("unverified", "verified", "class-conditional")]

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


def each_file(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda at: f"{at.parent.name}-{at.stem}")


def verdicts_in(stored):
    """The status of each verdict that a file lists, in any format."""
    description = json.loads(stored.attrs["bayes_decontam"])
    if stored.attrs["format_version"] == 1:
        return {each["name"]: each["status"] for each in description["verdicts"]}
    (fields,) = description.values()
    verdicts = (each["Verdict"] for each in fields["verdicts"]["tuple"])
    return {each["name"]: each["status"] for each in verdicts}


def assert_holds(result, stored):
    """The result has the file's draws, verdicts and arrays."""
    ours = {"cells", "rows", "point_estimate", "bayes_decontam"}
    for group in stored.children.keys() - ours:
        for name, variable in stored[group].data_vars.items():
            np.testing.assert_array_equal(result.idata[group][name], variable)
    assert verdicts_in(stored).items() <= {(each.name, each.status) for each in result.verdicts}
    if stored.attrs["format_version"] == 1:
        xr.testing.assert_equal(result.point_estimate, stored["point_estimate"].to_dataset())
        for name in ("given", "scores", "verified"):
            np.testing.assert_array_equal(getattr(result.data.rows, name), stored["rows"][name])
        return
    pack(result, "", groups := {})
    for name, group in stored["bayes_decontam"].children.items():
        # The bytes of tables and scorers change with the libraries that write them.
        if not name.endswith((".parquet", ".archive")):
            xr.testing.assert_equal(groups[name], group.to_dataset())


@each_file(SAVED)
def test_saved_result_opens_whole_and_saves_again(path, tmp_path):
    stored, first = xr.load_datatree(path, engine="h5netcdf"), bd.load(path)
    first.save(tmp_path / "again.nc")
    again = bd.load(tmp_path / "again.nc")
    assert (type(again), str(again)) == (type(first), str(first))
    for result in first, again:
        assert_holds(result, stored)
        if path not in FITS:
            recorded = json.loads(path.with_name("answers.json").read_text("utf-8"))[path.stem]
            found = examples.answers(result)
            for name, values in recorded.items():
                np.testing.assert_allclose(found[name], values, atol=1e-4, err_msg=name)


@each_file(FITS)
def test_saved_fit_does_all_that_it_did(path):
    fit = bd.load(path)
    sim = bd.simulate(rows_per_label=200, random_seed=0)
    recorded = json.loads((path.parent / "surface.json").read_text("utf-8"))["fits"][path.stem]
    assert lost(recorded, surface.layouts(fit, sim)) == []
    assert fit.compare().index[0] == "good"
    assert fit.label_issues().index[1] == "tree 1"
    updated = fit.update({"tree 1": fit.classes[sim.true[1]]})
    assert updated.data.n_verified == fit.data.n_verified + 1
    assert "wrong" in str(fit)
