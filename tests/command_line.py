"""Running a command in this process, and reading what it wrote."""

import json
from unittest import mock

import numpy as np

from bayes_decontam.cli import main
from bayes_decontam.report import page

NAMES = np.array(["NA", "cat", "dog"])


def run(*arguments):
    return main([str(argument) for argument in arguments])


def run_without_pictures(*arguments):
    """Drawing is most of a report's cost, so each kind of fit is drawn only once."""
    with mock.patch.object(page, "_figures", return_value=()):
        return run(*arguments)


def results(folder):
    return json.loads((folder / "results.json").read_text(encoding="utf-8"))


def width(folder):
    rate = results(folder)["summary"][0]
    return rate["upper"] - rate["lower"]
