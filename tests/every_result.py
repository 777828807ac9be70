"""What holds for each kind of result. The module that fits a kind calls this on it."""

import html
import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_decontam as bd
from bayes_decontam.results.about_rows import AboutRows


def assert_saves_plots_and_reports(result, folder, *, audits=False):
    result.save(folder / "result.nc")
    loaded, summary = bd.load(folder / "result.nc"), result.summary()
    assert (type(loaded), str(loaded)) == (type(result), str(result))
    assert loaded.verdicts == result.verdicts
    xr.testing.assert_identical(loaded.idata, result.idata)
    if hasattr(result, "label_probabilities"):
        pd.testing.assert_frame_equal(loaded.label_probabilities(), result.label_probabilities())

    (ax,) = loaded.plot().axes
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    lines = summary[["lower", "upper"]].to_numpy()
    if len(lines) > 40:
        lines = lines[abs(ends[:, None] - lines).sum(axis=2).argmin(axis=1)]
    np.testing.assert_allclose(ends, lines[:40])
    plt.close("all")

    page = bd.write_report(loaded, folder / "report")
    assert str(result).splitlines()[0] in html.unescape(page.read_text("utf-8"))
    written = pd.read_csv(page.with_name("summary.csv"), index_col="quantity")
    np.testing.assert_allclose(written.loc[summary.index, "mean"], summary["mean"], rtol=1e-5)
    if isinstance(result, AboutRows) and result._rate_name in result._posterior:
        assert result._rate_name in written.index
    document = json.loads(page.with_name("results.json").read_text("utf-8"))
    assert document["ok"] == result.check().ok
    assert set(document["tables"]) == {path.stem for path in page.parent.glob("*.csv")}

    for call in (
        lambda: loaded.point_estimate,
        *([] if audits else [lambda: loaded.plan_audit(10), lambda: loaded.data]),
        lambda: bd.plots.ladders(loaded),
        lambda: bd.plots.noise(loaded),
        lambda: bd.plots.pi(loaded, noise="hard-cases"),
        *([] if audits else [lambda: bd.write_report(loaded, folder / "other", plan=object())]),
    ):
        with pytest.raises(bd.InputError, match=r"needs the result of decontaminate.*summary"):
            call()
    assert hasattr(loaded, "plan_audit") == audits
    return page.parent
