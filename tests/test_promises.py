"""Programs written against a release keep working, and the files that it saved open whole."""

import json
import pkgutil
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from released import examples, surface

import bayes_decontam as bd
from bayes_decontam.results.summary import summarise
from bayes_decontam.storage.packing import pack

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("released/*/surface.json"))
SAVED = [path for release in RELEASES for path in sorted(release.glob("*.nc"))]
FITS = [path for path in SAVED if path.stem in ("unverified", "verified", "class-conditional")]
FORMAT_1 = Path(__file__).parent / "released" / "67c9b42" / "unverified.nc"

# The import paths that users are shown, besides the names in the package itself.
SHOWN = (
    *("blocks", "algebra", "plots", "simulation.plant_flips", "sampling.nuts.sample_model"),
    *("cells.rung_edges", "scorer.Scorer", "scorer.column_roles", "demixing.simplex"),
    *("demixing.pooling.pool", "demixing.shares.draw_shares"),
)
# The first release's catalogue imported these internals. Today's does not, and they are gone.
WITHDRAWN = (
    *("demixing.model.flat_theta", "partial.candidates.read_candidates", "summary.summarise"),
    *("weak.blocks.RULED_OUT", "weak.blocks.class_given_cell", "weak.blocks.sum_out_classes"),
    "weak.ladders.Ladders",
)
# It guarded against data without rows, of which there are none now.
WITHDRAWN_MEMBERS = {"require_rows"}

# The deliberate breaks. A sheet is blind by default, so it lacks this column.
NOT_ON_SHEETS = "given"
# A result has one answer, so these entries of a layout are gone,
SECOND_ANSWER = re.compile(
    r"/hard_cases .*|hard_cases_\w+|class_conditional_\w+|p_wrong_hard_cases|attrs leading_noise"
)
# and by default the class-conditional model's draws are not the posterior. With verified rows its
# further groups take a prefix, as the plain ones must belong to the posterior's draws.
FURTHER = "sample_stats", "log_prior", "prior", "observed_data", "posterior_predictive"
PREFIXED = {name: f"class_conditional_{name}" for name in (*FURTHER, "log_likelihood")}
SWAPPED = {"posterior": "class_conditional", "hard_cases": "posterior"}
MOVED = {
    "unverified": SWAPPED,
    "features": SWAPPED,
    "crowd": SWAPPED,
    "verified": PREFIXED,
    "crowd-verified": PREFIXED,
    # Only a saved file has this group, which `posterior_under` reads.
    "class-conditional": {"hard_cases": "truth_posterior"},
}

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


@pytest.mark.parametrize("path", SHOWN)
def test_path_that_users_are_shown_is_kept(path):
    assert pkgutil.resolve_name(f"bayes_decontam.{path}")


def promised_path(path):
    """The reference names each object by where it is defined, which may change."""
    path = re.sub(r"(estimate\.(?=algebra)|model\.(?=blocks))", "", path)
    if path.removeprefix("bayes_decontam.").startswith(SHOWN):
        return path
    name = path.rpartition(".")[2]
    return f"bayes_decontam.{name}" if name in bd.__all__ else surface.documented_paths()[name]


def test_names_and_signatures_are_kept(released):
    for path, members in released["paths"].items():
        if path.removeprefix("bayes_decontam.") in WITHDRAWN:
            continue
        now = surface.offered(promised_path(path))
        assert members.keys() - now.keys() <= WITHDRAWN_MEMBERS, path
        for name in members.keys() & now.keys():
            assert members[name] is None or not breaks(members[name], now[name]), f"{path} {name}"


def test_flags_are_kept(released):
    assert lost(released["flags"], surface.flags()) == []


def upgraded(layouts, kind, fresh=False):
    """What a release recorded of this kind of result, but for the deliberate breaks."""
    # A saved result of partial labels had no other answer, so only a new one's groups have moved.
    groups = SWAPPED if kind == "partial" else MOVED.get(kind, {})
    if fresh and groups is SWAPPED:
        # A new result's own prior is the truth model's.
        groups = groups | {"prior": "class_conditional_prior"}
    moved = {f"/{old}": f"/{new}" for old, new in groups.items()}
    parts = (entry.split(" ", 1) for entry in layouts["idata"])
    idata = [f"{moved.get(group, group)} {rest}" for group, rest in parts]
    if kind == "class-conditional":
        # The second answer was the truth model's.
        idata = [entry for entry in idata if not entry.startswith("/truth")]
        layouts = {k: [e for e in v if e != "truth_convergence"] for k, v in layouts.items()}
    if "sheet" in layouts:
        layouts = layouts | {"sheet": [name for name in layouts["sheet"] if name != NOT_ON_SHEETS]}
    return {
        name: [entry for entry in entries if not SECOND_ANSWER.fullmatch(entry)]
        for name, entries in (layouts | {"idata": idata}).items()
    }


@pytest.fixture(scope="module")
def layouts():
    sim, fits = surface.small_fits()
    return {kind: surface.layouts(fit, sim) for kind, fit in fits.items()} | surface.other_layouts()


def test_groups_and_columns_are_kept(released, layouts):
    before = released["fits"] | released["others"]
    assert (
        lost({kind: upgraded(each, kind, fresh=True) for kind, each in before.items()}, layouts)
        == []
    )


def test_no_result_has_a_second_answer(layouts):
    entries = (entry for kind in layouts.values() for layout in kind.values() for entry in layout)
    assert list(filter(SECOND_ANSWER.fullmatch, entries)) == []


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


def assert_holds(result, stored, kind):
    """The result has the file's draws, each in today's group, and its verdicts and arrays."""
    ours = {"cells", "rows", "point_estimate", "bayes_decontam"}
    for group in stored.children.keys() - ours:
        today = result.idata[MOVED.get(kind, {}).get(group, group)]
        for name, variable in stored[group].data_vars.items():
            np.testing.assert_array_equal(today[name], variable)
    assert "hard_cases" not in result.idata.children
    assert verdicts_in(stored).items() <= {(each.name, each.status) for each in result.verdicts}
    if stored.attrs["format_version"] == 1:
        xr.testing.assert_equal(result.point_estimate, stored["point_estimate"].to_dataset())
        np.testing.assert_array_equal(result.data.counts, stored["cells"]["counts"])
        for name in ("given", "scores", "verified") if "rows" in stored else ():
            np.testing.assert_array_equal(getattr(result.data.rows, name), stored["rows"][name])
        return
    pack(result, "", groups := {})
    for name, group in stored["bayes_decontam"].children.items():
        # The bytes of tables and scorers change with the libraries that write them.
        if not name.endswith((".parquet", ".archive")):
            xr.testing.assert_equal(groups[name], group.to_dataset())


def opened_whole(path, kind, folder):
    """The result in this file, once it has been saved again."""
    stored, first = xr.load_datatree(path, engine="h5netcdf"), bd.load(path)
    first.save(folder / "again.nc")
    again = bd.load(folder / "again.nc")
    assert (type(again), str(again)) == (type(first), str(first))
    for result in first, again:
        assert_holds(result, stored, kind)
    return again


@each_file(SAVED)
def test_saved_result_opens_whole_and_saves_again(path, tmp_path):
    opened_whole(path, path.stem, tmp_path)


def test_older_format_1_fit_opens_whole(tmp_path):
    opened_whole(RELEASES[0].with_name("two-classes-format-1.nc"), "verified", tmp_path)


def test_format_3_fit_opens_whole(tmp_path):
    fit = opened_whole(RELEASES[0].with_name("labels-format-3.nc"), "unmoved", tmp_path)
    assert (fit.data.n_verified, list(fit.conflicts().index)) == (40, [0])


def test_format_1_fit_of_counts_alone_opens_whole(tmp_path):
    """Such were the fits from Dask."""
    tree = xr.load_datatree(FORMAT_1, engine="h5netcdf").drop_nodes("rows")
    settings = json.loads(tree.attrs["bayes_decontam"])
    del settings["rows"]
    tree.attrs["bayes_decontam"] = json.dumps(settings)
    tree.to_netcdf(tmp_path / "counts.nc", engine="h5netcdf")
    fit = opened_whole(tmp_path / "counts.nc", "unverified", tmp_path)
    with_rows = bd.load(FORMAT_1)
    assert fit.summary().equals(with_rows.summary())
    scores = bd.simulate(rows_per_label=200, random_seed=0).scores
    shares = [each.quantify(scores=scores)["posterior"]["prevalence"] for each in (fit, with_rows)]
    np.testing.assert_allclose(*(each.mean(("chain", "draw")) for each in shares), atol=0.03)
    by_name = lambda: fit.plan_audit(1), lambda: fit.plan_audit(500), lambda: fit.update({0: 1})
    for needs_rows in fit.label_issues, fit.corrected_labels, *by_name:
        with pytest.raises(bd.InputError, match=r"saved only this fit's counts\. Fit again"):
            needs_rows()


def test_thinned_answer_does_not_take_over_the_first_stages_groups(tmp_path):
    """With many classes, a release kept fewer draws of the truth model."""
    tree = xr.load_datatree(FORMAT_1, engine="h5netcdf")
    tree["hard_cases"] = tree["hard_cases"].to_dataset().isel(draw=slice(25))
    tree.to_netcdf(tmp_path / "thinned.nc", engine="h5netcdf")
    idata = bd.load(tmp_path / "thinned.nc").idata
    assert set(idata.children) == {"posterior", "class_conditional", *PREFIXED.values()}


@each_file([path for path in SAVED if path not in FITS])
def test_saved_result_gives_its_answers_again(path):
    recorded = json.loads(path.with_name("answers.json").read_text("utf-8"))[path.stem]
    result = bd.load(path)
    found = examples.answers(result)
    if path.stem == "features":
        assumed = replace(result.assumptions, noise="class-conditional")
        found = examples.answers(replace(result, assumptions=assumed))
    if MOVED.get(path.stem) is SWAPPED:
        names = list(dict.fromkeys(entry.partition("[")[0] for entry in result.summary().index))
        found["summary"] = summarise(result.idata["class_conditional"].to_dataset()[names])["mean"]
    if path.stem in ("features", "votes", "crowd", "crowd-verified"):
        # The truth model had a part in these, and its prior is learnt anew for each release.
        before, now = (np.array(each.pop("label_probabilities")) for each in (recorded, found))
        sure = before.max(axis=1) > 0.8
        assert sure.sum() >= 5
        np.testing.assert_array_equal(now[sure].argmax(axis=1), before[sure].argmax(axis=1))
    for name, values in recorded.items():
        np.testing.assert_allclose(found[name], values, atol=1e-4, err_msg=name)


@each_file(FITS)
def test_saved_fit_does_all_that_it_did(path):
    fit = bd.load(path)
    sim = bd.simulate(rows_per_label=200, random_seed=0)
    recorded = json.loads((path.parent / "surface.json").read_text("utf-8"))["fits"][path.stem]
    assert lost(upgraded(recorded, path.stem), surface.layouts(fit, sim)) == []
    assert fit.compare().index[0] == "good"
    assert fit.label_issues().index[1] == "tree 1"
    updated = fit.update({"tree 1": fit.classes[sim.true[1]]})
    assert updated.data.n_verified == fit.data.n_verified + 1
    assert "wrong" in str(fit)
    assert fit.noise == ("class-conditional" if path.stem == "class-conditional" else "hard-cases")
    stored = xr.load_datatree(path, engine="h5netcdf")
    truth_models = stored["posterior" if path.stem == "verified" else "hard_cases"]
    np.testing.assert_array_equal(fit.posterior_under("hard-cases")["pi"], truth_models["pi"])
