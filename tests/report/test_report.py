"""The page, tables and JSON say what the fit says, and the user's names stay text in them."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_decontam as bd
from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.demixing.results import Demixing
from bayes_decontam.report import page, suspects
from bayes_decontam.results.wording import percent_range
from bayes_decontam.truth.classes import TrueClasses

BROWSER_FLAGS = [
    "--no-sandbox",
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# The page allows no script, so another page frames it and reports what the browser made of it.
PROBE = """<!DOCTYPE html><meta charset="utf-8"><pre id="found"></pre>
<iframe src="report.html" width="1000" height="800" onload="
  const page = this.contentDocument, all = (what) => [...page.querySelectorAll(what)];
  found.textContent = JSON.stringify({
    pictures: Object.fromEntries(all('img').map((image) => [image.id, image.naturalWidth])),
    cells: all('td').map((cell) => cell.textContent),
    broken: all('#rows td:not(.prose)').filter((cell) => {
      const text = page.createRange();
      text.selectNodeContents(cell);
      return !cell.textContent.includes(' ') && text.getClientRects().length > 1;
    }).length,
    markup: all('td *, script').length,
    overflow: Math.max(...all('html, section').map((box) => box.scrollWidth - box.clientWidth)),
  })"></iframe>"""


@pytest.fixture(scope="module")
def folder(awkward_fit, tmp_path_factory):
    plan = awkward_fit.plan_audit(100)
    folder = tmp_path_factory.mktemp("report")
    return bd.write_report(awkward_fit, folder, plan=plan, most_rows=500).parent


@pytest.fixture(scope="module")
def verified(fit, sim):
    return fit.update(dict(enumerate(sim.true[:60])))


def in_a_browser(folder, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed.")
    shutil.copy(folder / "report.html", tmp_path)
    (tmp_path / "probe.html").write_text(PROBE, encoding="utf-8")
    own = [f"--user-data-dir={tmp_path / 'profile'}", "--allow-file-access-from-files"]
    command = [browser, *BROWSER_FLAGS, *own, "--dump-dom", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=300).stdout.decode()
    return json.loads(html.unescape(re.search(r'id="found">(.*?)</pre>', dom)[1]))


def test_names_stay_whole_beside_long_text(sim, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_figures", lambda *_: ())
    names = pd.Index(["entertainment", "international", "technology"])
    labels = pd.Series(names[sim.labels]).rename(lambda row: f"article-{row:06}")
    fit = bd.decontaminate(labels, scores=sim.scores, random_seed=0)
    show = pd.DataFrame({"text": "some words of a story " * 20, "link": "x" * 200}, labels.index)
    found = in_a_browser(bd.write_report(fit, tmp_path / "out", show=show).parent, tmp_path)
    assert set(names) <= set(found["cells"])
    assert found["broken"] == found["overflow"] == 0


def test_page_in_a_browser(awkward_fit, folder, tmp_path):
    found = in_a_browser(folder, tmp_path)
    assert len(found["pictures"]) == 8
    assert min(found["pictures"].values()) > 300
    assert {*awkward_fit.classes, "<i>$good^$"} <= set(found["cells"])
    assert found["markup"] == found["overflow"] == 0


def test_page_is_self_contained_and_says_what_it_left_out(awkward_fit, folder):
    text = (folder / "report.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="([^"]*)"', text)
    assert all(source.startswith("data:image/svg+xml;base64,") for source in sources)
    picture = ElementTree.fromstring(base64.b64decode(sources[0].partition(",")[2]))
    assert set(awkward_fit.classes) <= set(picture.itertext())
    assert "only the first 500" in text
    assert not plt.get_fignums()


def test_tables_hold_the_fit_and_no_formula(awkward_fit, sim, folder):
    tables = {path.stem: pd.read_csv(path) for path in folder.glob("*.csv")}
    assert set(tables["pi"]["given"]) == {"$x^$", '<b>"猫",</b>', "'=_a"}
    for table in tables.values():
        assert not table.astype(str).stack().str.startswith("=", na=False).any()
    expected = awkward_fit.idata["posterior"]["pi"].mean(("chain", "draw")).to_numpy().ravel()
    np.testing.assert_allclose(tables["pi"]["mean"], expected, rtol=1e-5)
    issues = tables["label_issues"]
    assert len(issues) == 500
    assert issues["p_wrong"].is_monotonic_decreasing
    assert (sim.labels != sim.true)[issues["row"][:100]].mean() > 0.9


def test_json_holds_the_fit_under_its_own_names(awkward_fit, folder):
    results = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    assert results["format_version"] == 2
    assert results["classes"] == list(awkward_fit.classes)
    assert results["ok"] == awkward_fit.check().ok
    rate, summary = results["summary"][0], awkward_fit.summary().loc["noise_rate"]
    assert (rate["quantity"], rate["class"]) == ("noise_rate", None)
    assert list(rate) == ["quantity", "class", "mean", "median", "lower", "upper"]
    for column in ("mean", "lower", "upper"):
        assert rate[column] == pytest.approx(summary[column])
    accuracy = {r["classifier"]: r for r in results["risks"] if r["quantity"] == "accuracy"}
    for line in results["comparison"]:
        own, true = accuracy[line["classifier"]], {"<i>$good^$": 0.85, "_weak": 0.7}
        assert own["mean"] == pytest.approx(line["mean"])
        assert own["lower"] < true[line["classifier"]] < own["upper"]


def test_the_class_conditional_figure_is_one_sentence(awkward_fit, folder):
    plain = (folder / "report.html").read_text(encoding="utf-8").split("For specialists")[0]
    narrow = percent_range(awkward_fit.posterior_under("class-conditional")["noise_rate"])
    for shown in plain, awkward_fit._repr_html_().split("For specialists")[0]:
        assert shown.count("class-conditional") == shown.count(narrow) == 1


def test_a_suspect_is_shown_with_a_class_other_than_its_label(fit, tmp_path, monkeypatch):
    """Its label is still its likeliest class, as the doubt is split between the other two."""
    given = fit.data.rows.given
    split = np.array([[0.4, 0.35, 0.25], [0.25, 0.4, 0.35], [0.35, 0.25, 0.4]])[given]
    split[0] = np.eye(3)[given[0]]
    monkeypatch.setattr(TrueClasses, "probabilities", lambda _: split)
    monkeypatch.setattr(page, "_figures", lambda *_: ())
    text = bd.write_report(fit, tmp_path).read_text("utf-8")
    cells = re.findall(r'"text">(\d)</td>\s*<td>60%</td>\s*<td class="text">(\d)<', text)
    assert len(cells) == 25
    assert set(cells) <= {("0", "1"), ("1", "2"), ("2", "0")}
    issues = pd.read_csv(tmp_path / "label_issues.csv", index_col="row").sort_index()
    np.testing.assert_array_equal(issues["likeliest_other"], [np.nan, *(given[1:] + 1) % 3])


def test_earlier_report_survives_a_refusal_and_an_interruption(fit, folder, tmp_path, monkeypatch):
    copy = shutil.copytree(folder, tmp_path / "copy")
    with pytest.raises(bd.InputError, match="overwrite=True"):
        bd.write_report(fit, copy)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(page, "page_html", interrupt)
    with pytest.raises(KeyboardInterrupt):
        bd.write_report(fit, copy, overwrite=True)
    assert {path.name: path.read_bytes() for path in copy.iterdir()} == {
        path.name: path.read_bytes() for path in folder.iterdir()
    }

    monkeypatch.undo()
    monkeypatch.setattr(page, "_figures", lambda *_: ())
    bd.write_report(fit, copy, overwrite=True)
    assert not (copy / "comparison.csv").exists()


def test_blocks_find_the_rows_that_one_pass_finds(verified, monkeypatch):
    whole = suspects.likeliest_wrong(verified, 300, None)
    assert list(whole["row"]) == list(verified.label_issues()[60:].nlargest(300, "p_wrong").index)
    monkeypatch.setattr(suspects, "SCORES_PER_BLOCK", 4500)
    in_blocks = suspects.likeliest_wrong(verified, 300, None)
    assert in_blocks["row"].is_unique
    assert in_blocks["row"].isin(whole["row"]).mean() > 0.9


def test_notebook_summary_escapes_names_and_leads_with_failures(awkward_fit):
    failure = Verdict("leakage", "fail", "The feature <u> gives the label away.", "Drop it.")
    summary = replace(awkward_fit, verdicts=(*awkward_fit.verdicts, failure))._repr_html_()
    assert "&lt;b&gt;&#34;猫" in summary
    assert "<u>" not in summary
    assert summary.index("gives the label away") < summary.index("of the labels are wrong")
    assert len(summary) < 10_000


def test_other_kind_replaces_the_tables_of_the_last_and_no_others(fit, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_figures", lambda *_: ())
    classes = fit.label_probabilities().add_suffix("<b>")
    posterior = fit.idata["posterior"].to_dataset().rename(given="mixture")
    demixing = Demixing(xr.DataTree.from_dict({"posterior": posterior}), fit.verdicts, classes)
    text = bd.write_report(demixing, tmp_path, most_rows=7).read_text("utf-8")
    assert "p_0&lt;b&gt;" in text
    assert "only the first 7 rows" in text
    assert len(pd.read_csv(tmp_path / "label_probabilities.csv")) == 7
    bd.write_report(fit, tmp_path, overwrite=True)
    assert not (tmp_path / "label_probabilities.csv").exists()
    (tmp_path / "label_probabilities.csv").write_text("mine")
    bd.write_report(fit, tmp_path, overwrite=True)
    assert (tmp_path / "label_probabilities.csv").read_text() == "mine"


def test_threads_leave_matplotlib_and_the_warning_filters_alone(tmp_path):
    """In a new process, where no backend has been chosen yet."""
    script = """
import sys, warnings, matplotlib, bayes_decontam as bd
from concurrent.futures import ThreadPoolExecutor
fit, noise, report = bd.load(sys.argv[1]), bd.plots.noise, bd.write_report
def state():
    backend = matplotlib.get_backend(auto_select=False)
    others = {key: matplotlib.rcParams[key] for key in matplotlib.rcParams if key != "backend"}
    return backend, others, list(warnings.filters)
before = state()
sys.setswitchinterval(1e-4)
with ThreadPoolExecutor(4) as pool:
    calls = [pool.submit(report, fit, "a"), *(pool.submit(noise, fit) for _ in range(3))]
    report(fit, "b")
    [call.result() for call in calls]
assert state() == before
"""
    saved = Path(__file__).parents[1] / "released" / "0b58224" / "unverified.nc"
    subprocess.run([sys.executable, "-c", script, saved], cwd=tmp_path, check=True)
    assert (tmp_path / "a/report.html").read_bytes() == (tmp_path / "b/report.html").read_bytes()


def test_the_report_opens_with_a_plain_verdict_and_lists_rows_to_check(fit, verified, tmp_path):
    text = pd.Series([f"<i>review {row}</i>" for row in range(3000)], name="text")
    for each, folder in ((fit, "before"), (verified, "after")):
        with mock.patch.object(page, "_figures", return_value=()):
            written = bd.write_report(each, tmp_path / folder, show=text).read_text("utf-8")
        for shown in (written, str(each)):
            plain = shown.split("For specialists")[0]
            assert re.search(r"of the labels are wrong: .*Next step: verify 200", plain, re.DOTALL)
            assert not re.search("ladder|rung|recoverable|R-hat", plain, re.IGNORECASE)
    listed = [int(row) for row in re.findall(r"&lt;i&gt;review (\d+)", written)]
    assert listed == list(verified.label_issues()[60:].nlargest(25, "p_wrong").index)
