"""What a release offers to programs. Run on a release, it writes that release's record.

python tests/released/surface.py tests/released/COMMIT
"""

import ast
import dataclasses
import inspect
import json
import pkgutil
import re
import sys
import textwrap
import warnings
from argparse import _SubParsersAction
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import bayes_decontam as bd
from bayes_decontam.cli.arguments import build_parser

EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def documented_paths():
    """By name, where the reference finds each of its objects today."""
    reference = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")
    paths = re.findall(r"^::: (\S+)", reference, re.MULTILINE)
    return {path.rpartition(".")[2]: path for path in paths}


def published_paths(root):
    """The dotted paths that the reference, the manual, the notebooks and the catalogue use."""
    pages = [page.read_text("utf-8") for page in [root / "README.md", *root.glob("docs/**/*.md")]]
    sources = [code for page in pages for code in EXAMPLE.findall(page)]
    sources += [file.read_text("utf-8") for file in root.glob("models/*.py")]
    for notebook in root.glob("notebooks/*.ipynb"):
        cells = json.loads(notebook.read_text("utf-8"))["cells"]
        sources += ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    paths = {f"bayes_decontam.{name}" for name in bd.__all__}
    paths.update(documented_paths().values())
    for source in sources:
        for node in ast.walk(ast.parse(textwrap.dedent(source))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("bayes_decontam"):
                paths.update(f"{node.module}.{alias.name}" for alias in node.names)
    for path in list(paths):
        if inspect.ismodule(module := pkgutil.resolve_name(path)):
            paths.update(
                f"{path}.{name}"
                for name, member in inspect.getmembers(module, inspect.isfunction)
                if not name.startswith("_") and member.__module__.startswith(module.__name__)
            )
    return sorted(paths)


def parameters(function):
    """Each parameter as "name kind default"."""
    return [
        f"{p.name} {p.kind.name} {'required' if p.default is p.empty else repr(p.default)}"
        for p in inspect.signature(function).parameters.values()
    ]


def offered(path):
    """The parameters of a function, or those of each public member of a class."""
    found = pkgutil.resolve_name(path)
    if inspect.isfunction(found):
        return {"": parameters(found)}
    if not inspect.isclass(found):
        return {}
    members = {
        name: parameters(getattr(found, name)) if inspect.isfunction(member) else None
        for base in found.__mro__[::-1]
        if base.__module__.startswith("bayes_decontam")
        for name, member in vars(base).items()
    }
    if dataclasses.is_dataclass(found):
        members |= dict.fromkeys(field.name for field in dataclasses.fields(found))
    # Results are made by the package. These are the classes that users make.
    made = found.__name__ in ("Prior", "ParquetScores", "DecontaminatedClassifier")
    members = {name: each for name, each in members.items() if not name.startswith("_")}
    return members | ({"": parameters(found)} if made else {})


def flags():
    """Each command's flags, with their choices."""
    (commands,) = (a for a in build_parser()._actions if isinstance(a, _SubParsersAction))
    return {
        command: {
            flag: list(action.choices or ())
            for action in parser._actions
            for flag in action.option_strings or [action.dest]
        }
        for command, parser in commands.choices.items()
    }


def layout(result):
    """The groups, variables and dimensions of a tree, or the columns of a table."""
    if isinstance(result, pd.DataFrame):
        return sorted(map(str, result.columns)) + [f"attrs {name}" for name in result.attrs]
    tree = result if isinstance(result, xr.DataTree) else xr.DataTree(result)
    return [f"attrs {name}" for name in tree.attrs] + [
        f"{node.path} {name} {' '.join(variable.dims)}"
        for node in tree.subtree
        for name, variable in node.data_vars.items()
    ]


def small_fits():
    """A fit of each kind that saves, and the simulation behind them."""
    sim = bd.simulate(rows_per_label=200, random_seed=0)
    names = pd.Index(["elm", "fir", "oak"])
    options = {
        "scores": sim.scores,
        "predictions": {
            "good": names[bd.plant_flips(sim.true, 0.1, random_seed=1)],
            "poor": names[bd.plant_flips(sim.true, 0.3, random_seed=2)],
        },
        "draws": 50,
        "random_seed": 0,
    }
    labels = pd.Series(names[sim.labels], [f"tree {n}" for n in range(len(sim.labels))])
    verified = pd.Series(names[sim.true], labels.index)[::6]
    return sim, {
        "unverified": bd.decontaminate(labels, **options),
        "verified": bd.decontaminate(labels, verified=verified, **options),
        "class-conditional": bd.decontaminate(
            labels, verified=verified, noise="class-conditional", **options
        ),
    }


def layouts(fit, sim):
    """The layout of all that a fit returns."""
    plan = fit.plan_audit(20)
    results = {
        "idata": fit.idata,
        "summary": fit.summary(),
        "point_estimate": fit.point_estimate,
        "evaluate": fit.evaluate(),
        "compare": fit.compare(),
        "label_issues": fit.label_issues(),
        "label_probabilities": fit.label_probabilities(),
        "sheet": plan.sheet(),
        "forecast": plan.forecast,
        "clean_distribution": fit.clean_distribution(sim.features[:, 0]),
        "clean_weights": fit.clean_weights(0),
        "quantify": fit.quantify(scores=sim.scores),
    }
    return {name: layout(result) for name, result in results.items()} | {"check": list(fit.check())}


def other_layouts():
    """The layout of the results that are no `Fit`."""
    rng = np.random.default_rng(0)
    sim, quick = bd.simulate(random_seed=0), {"draws": 50, "random_seed": 0}
    answers = np.transpose([bd.plant_flips(sim.true, 0.2, rng) for _ in range(3)])
    words = np.hstack([np.eye(3) / 4, 0.75 * rng.dirichlet([9] * 30, 3)])
    counts = rng.multinomial(5000, (0.4 * np.eye(3) + 0.2) @ words)
    results = {
        "crowd": bd.decontaminate_crowd(answers, **quick),
        "partial": bd.decontaminate_partial(list(map(set, answers)), scores=sim.scores, **quick),
        "demix": bd.demix(sim.labels, scores=sim.scores, n_classes=3, **quick),
        "topics": bd.topics(counts, n_topics=3, **quick),
    }
    return {
        name: {"idata": layout(each.idata), "summary": layout(each.summary())}
        for name, each in results.items()
    }


def record(folder):
    warnings.simplefilter("ignore", bd.DecontaminationWarning)
    folder.mkdir()
    sim, fits = small_fits()
    surface = {
        "paths": {path: offered(path) for path in published_paths(Path(bd.__file__).parents[1])},
        "flags": flags(),
        "fits": {name: layouts(fit, sim) for name, fit in fits.items()},
        "others": other_layouts(),
    }
    (folder / "surface.json").write_text(json.dumps(surface, indent=1) + "\n", "utf-8")
    for name, fit in fits.items():
        fit.save(folder / f"{name}.nc")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
