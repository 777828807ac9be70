"""What ``--require`` makes of a command's results: a line, an audit and an exit code."""

import json
import shlex
from argparse import Namespace
from typing import Any

from bayes_decontam.report import files

_EXIT_CODES = {"yes": 0, "no": 4, "cannot tell": 5}
_AUDIT_OPTIONS = ("width", "target", "class", "checker", "show_label", "label_studio")


def written(options: Namespace) -> dict[str, Any]:
    """The decision in the results' JSON."""
    return dict(json.loads((options.out / files.JSON).read_text(encoding="utf-8"))["decision"])


def exit_code(options: Namespace) -> int:
    """Only the commands that write results decide; the others just aim at a decision."""
    decides = options.require and options.command not in ("audit", "review")
    return _EXIT_CODES[written(options)["answer"]] if decides else 0


def audit_of(options: Namespace, n_rows: int) -> Namespace:
    """The options of the audit that should settle it."""
    unset = {f"audit_{name}": None for name in _AUDIT_OPTIONS}
    return Namespace(**unset | vars(options) | {"audit": n_rows})


def flags(options: Namespace) -> str:
    """The requirements, for the next command."""
    pairs = [("--require", each) for each in options.require]
    pairs += [("--require-class", options.require_class)] * bool(options.require_class)
    return "".join(f" {flag} {shlex.quote(value)}" for flag, value in pairs)
