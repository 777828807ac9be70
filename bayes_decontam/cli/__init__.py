"""The ``bayes-decontam`` command."""

import io
import sys
from collections.abc import Sequence

from bayes_decontam._base.verdicts import InputError, without_warnings
from bayes_decontam.cli.arguments import build_parser

SUCCESS, BAD_INPUT, FAILED_CHECK, INTERRUPTED = 0, 2, 3, 130
_DECIDED = {"yes": SUCCESS, "no": 4, "cannot tell": 5}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A narrow console must not end a long fit over a Greek letter.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    options = build_parser().parse_args(argv)
    try:
        # Loaded only now, so that help comes at once.
        from bayes_decontam.cli.commands import COMMANDS

        # The printout lists the failed checks.
        with without_warnings():
            checks, decision = COMMANDS[options.command](options)
    except (InputError, OSError) as error:
        print(f"bayes-decontam: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("bayes-decontam: interrupted.", file=sys.stderr)
        return INTERRUPTED
    if options.strict and (failed := checks.failed):
        names = ", ".join(verdict.name for verdict in failed)
        print(f"bayes-decontam: failed checks: {names}.", file=sys.stderr)
        return FAILED_CHECK
    return SUCCESS if decision is None else _DECIDED[decision.answer]
