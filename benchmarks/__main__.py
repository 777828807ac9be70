"""Run benchmarks, and write each one's page of the manual."""

import argparse
import importlib
import os
import pkgutil
import platform
import warnings
from pathlib import Path

from bayes_decontam._base.verdicts import DecontaminationWarning
from benchmarks.common import Options

HERE = Path(__file__).parent
PAGES = HERE.parent / "docs" / "benchmarks"
_SHARED = {"__main__", "common", "peers", "planted_sets", "real_sets", "verified_cases"}
TOPICS = sorted(
    module.name
    for module in pkgutil.iter_modules([str(HERE)])
    if not module.ispkg and module.name not in _SHARED
)


def page(topic, description, tables, scale):
    title, _, method = description.strip().partition("\n")
    command = f"python -m benchmarks {topic} --data DATA"
    if scale != 1:
        command += f" --scale {scale:g}"
    machine = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
    parts = [f"# {title.rstrip('.')}", method.strip(), f"Written by `{command}` on {machine}."]
    for heading, table in tables.items():
        named_rows = any(table.index.names) or table.index.dtype.kind != "i"
        flat = table.reset_index() if named_rows else table
        parts += [f"## {heading}", flat.astype(object).to_markdown(index=False, floatfmt=".3f")]
    return "\n\n".join(parts) + "\n"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", choices=TOPICS, help="default: all of them")
    parser.add_argument("--data", type=Path, required=True, help="folder of the public .npz files")
    parser.add_argument("--scale", type=float, default=1.0, help="share of the replicates to run")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", DecontaminationWarning)
    PAGES.mkdir(exist_ok=True)
    for topic in arguments.topics or TOPICS:
        module = importlib.import_module(f"benchmarks.{topic}")
        tables = module.run(Options(arguments.data, arguments.scale))
        text = page(topic, module.__doc__, tables, arguments.scale)
        (PAGES / f"{topic}.md").write_text(text, encoding="utf-8")
        print(text)


if __name__ == "__main__":
    main()
