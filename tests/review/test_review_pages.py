"""Both front ends, in Chromium, with keys as a person presses them."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import nbformat
import numpy as np
import pytest
import tagged
from command_line import run, run_without_pictures
from playwright.sync_api import expect, sync_playwright
from reviews import TABLE, saved, session_of
from werkzeug.serving import make_server

import bayes_decontam as bd
from bayes_decontam.review.server import create_app
from bayes_decontam.review.tags import TagSession

CHROMIUM = shutil.which("chromium")
pytestmark = [
    pytest.mark.skipif(not CHROMIUM and "CI" not in os.environ, reason="needs Chromium"),
    pytest.mark.filterwarnings("ignore::bayes_decontam.DecontaminationWarning"),
]
expect.set_options(timeout=120_000)


@pytest.fixture
def page(request):
    if request.config.getoption("quick"):
        pytest.skip("It starts a browser.")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(120_000)
        yield page


@pytest.fixture
def show(page):
    """Open a session in the page, without the full fits, each of which would compile."""
    with ExitStack() as servers:

        def show(session):
            session._work = lambda said: None
            server = make_server("127.0.0.1", 0, create_app(session, "secret"))
            threading.Thread(target=server.serve_forever, daemon=True).start()
            servers.callback(server.shutdown)
            page.goto(f"http://127.0.0.1:{server.port}/?token=secret")

        yield show


@contextmanager
def serving(*arguments, **options):
    """Yield the address that a program prints, and then end it without warning."""
    command = [sys.executable, "-m", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            found = (re.search(r"http://127\S+token=\S+", line) for line in process.stdout)
            yield next(filter(None, found))[0]
        finally:
            process.terminate()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def press(page, key, answered):
    page.keyboard.press(key)
    expect(page.locator(".bdr > header")).to_contain_text(f"{answered} answered")


def test_command_loses_nothing_to_a_reload_or_a_kill(page, tmp_path, capsys):
    file, fit, sheet = tmp_path / "pets.csv", tmp_path / "fit", tmp_path / "fit" / "review.csv"
    TABLE.assign(secret="private").to_csv(file, index=False)
    flags = "--label", "label", "--ignore", "*", "--draws", 200, "--out", fit
    assert run_without_pictures("fit", file, *flags) == 0
    command = "review", fit, file, "--no-browser", "--show", "text", "--rows", 3, "--checker", "ann"
    with serving("bayes_decontam", *command) as address:
        page.goto(address)
        expect(page.locator(".bdr-cells dd")).to_have_text([re.compile("<b>Animal</b>\nnumber")])
        press(page, "1", 1)
        expect(page.locator(".bdr-last")).to_contain_text("labelled")
        assert "private" not in page.content()
        page.keyboard.type("/torn 1?\n")
        press(page, "?", 2)
        press(page, "2", 3)
        expect(page.get_by_text("You can stop").first).to_be_visible()
        press(page, "u", 2)
        page.reload()
        page.locator(".bdr-history button").last.click()
        expect(page.locator("h2").first).to_contain_text("you said cat")
        page.keyboard.press("2")
        expect(page.locator("h2").first).to_contain_text("what is its true class?")
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_contain_text("does not reply")
    lines = saved(sheet)[["checker", "true", "remark"]].to_numpy().tolist()
    assert lines == [["ann", "can't tell", "torn 1?"], ["ann", "dog", ""]]

    assert run_without_pictures("update", fit, "--verified", sheet, "--out", tmp_path / "new") == 0
    assert bd.load(tmp_path / "new" / "fit.nc").data.n_verified == 1
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run(*command, "--port", taken.getsockname()[1]) == 2
    assert "Pass another --port" in capsys.readouterr().err
    TABLE[::-1].to_csv(file, index=False)
    assert run(*command) == 2
    assert "does not have the rows and labels" in capsys.readouterr().err


def test_typing_finds_a_class_on_a_narrow_screen(page, show, sheet):
    names = np.array([f"breed {number}" for number in range(30)])
    fit = bd.decontaminate(np.resize(names, len(TABLE)), draws=200, random_seed=0)
    page.set_viewport_size({"width": 400, "height": 800})
    show(session_of(fit, sheet, TABLE[["text"]]))
    expect(page.get_by_label("Find a class")).to_be_focused()
    page.keyboard.type("d 2")
    page.keyboard.press("ArrowDown")
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    press(page, "Enter", 1)
    press(page, "-", 2)
    page.keyboard.type("17")
    page.get_by_role("button", name="breed 17").click()
    expect(page.locator(".bdr > header")).to_contain_text("3 answered")
    assert saved(sheet)["true"].tolist() == ["breed 20", "none of these", "breed 17"]
    press(page, "Control+z", 2)


def ticked(sheet):
    lines = saved(sheet)
    return [list(own["tag"][own["true"] == "yes"]) for _, own in lines.groupby("row", sort=False)]


def test_keys_tick_a_rows_tags_and_enter_saves_them(page, show, sheet):
    fit = bd.decontaminate_tags(tagged.TAGS, **tagged.QUICK)
    show(TagSession(fit, tagged.TABLE, sheet, None, sheet.parent, n=3))
    expect(page.locator(".bdr-cells dd")).to_have_text([re.compile("The words of article")])
    page.keyboard.type("2454")
    expect(page.locator(".bdr-save")).to_contain_text("Save: <b>money</b>, sport")
    assert not sheet.exists()
    press(page, "Enter", 1)
    expect(page.locator('.bdr-choices [aria-pressed="true"]')).to_have_count(0)
    press(page, "Enter", 2)
    page.get_by_role("button", name="science", exact=True).click()
    press(page, "?", 3)
    expect(page.get_by_text("You can stop").first).to_be_visible()
    assert ticked(sheet) == [["<b>money</b>", "sport"], [], ["science"]]
    assert (saved(sheet)["true"] == "can't tell").sum() == 4
    press(page, "u", 2)
    page.reload()
    page.locator(".bdr-history button").last.click()
    expect(page.locator('.bdr-choices [aria-pressed="true"]')).to_have_count(2)
    page.keyboard.type("23\n")
    expect(page.locator("h2").first).to_contain_text("which tags should it have?")
    assert ticked(sheet) == [[], ["politics", "sport"]]


def test_typing_ticks_one_of_many_tags_on_a_narrow_screen(page, show, sheet):
    tags = [[f"topic {n % 40}", f"topic {n % 7}"] for n in range(200)]
    fit = bd.decontaminate_tags(tags, **tagged.QUICK)
    page.set_viewport_size({"width": 400, "height": 800})
    show(TagSession(fit, ["Words"] * 200, sheet, None, sheet.parent, n=3))
    expect(page.get_by_label("Find a tag")).to_be_focused()
    expect(page.locator(".bdr-choices button")).to_have_count(40)
    page.keyboard.type("c 17\n39\n")
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    press(page, "Enter", 1)
    assert ticked(sheet) == [["topic 17", "topic 39"]]


def test_widget_takes_keys_in_jupyterlab(page, base, tmp_path):
    base.save(tmp_path / "fit.nc")
    TABLE.to_csv(tmp_path / "pets.csv", index=False)
    sources = [
        "import bayes_decontam as bd, pandas as pd\n"
        "review = bd.load('fit.nc').review(pd.read_csv('pets.csv'))\nreview",
        "print('verified', review.fit.data.n_verified)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python"}
    nbformat.write(notebook, tmp_path / "review.ipynb")
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | dict.fromkeys(homes, str(tmp_path / "home"))
    offline = {
        "news_url": None,
        "extension_manager": "readonly",
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    }
    (tmp_path / "lab.json").write_text(json.dumps({"LabApp": offline}))
    flags = "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--config=lab.json"
    with serving("jupyterlab", *flags, cwd=tmp_path, env=environment) as address:
        # JupyterLab prints its address a moment before it listens.
        for _ in range(600):
            if listens(urlsplit(address).port):
                break
            page.wait_for_timeout(100)
        page.goto(address.replace("/lab?", "/lab/tree/review.ipynb?"))
        expect(page.get_by_text(re.compile(r"\| Idle"))).to_be_visible()
        page.locator(".jp-Cell .cm-content").first.click()
        page.keyboard.press("Shift+Enter")
        page.locator(".bdr-cells dd").click()
        # To JupyterLab, these keys would turn the cell into a heading.
        press(page, "1", 1)
        press(page, "2", 2)
        press(page, "u", 1)
        press(page, "2", 2)
        page.locator(".jp-CodeCell .cm-content").nth(1).click()
        page.keyboard.press("Shift+Enter")
        expect(page.get_by_text("verified 2")).to_be_visible()
    assert saved(tmp_path / "checks.csv")["true"].tolist() == ["cat", "dog"]
