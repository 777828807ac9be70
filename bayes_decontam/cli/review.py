"""The command that serves a review."""

import threading
import webbrowser
from argparse import Namespace
from contextlib import suppress
from typing import Any

from bayes_decontam._base.verdicts import count
from bayes_decontam.cli.audits import telling_columns
from bayes_decontam.cli.columns import Columns
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.report.contents import OfRows, source_of
from bayes_decontam.review.session import Session


def arguments(fit: OfRows, file: Columns, options: Namespace) -> dict[str, Any]:
    """What any review takes from its flags and the fitted file."""
    source = source_of(fit)
    shown = list(file.matching(options.show, "--show"))
    ignored = set(map(name_key, source.get("ignored", ())))
    table = file.cells([n for n in file.table.names if n in shown or name_key(n) not in ignored])
    # A long table of a crowd has a line for each answer.
    table = table[~table.index.duplicated()].reindex(fit._index.labelled_names)
    roles = source.get("columns", {})
    telling = [*telling_columns(fit), *file.added.values()]
    telling += [name for role in ("answer", "annotator") for name in roles.get(role, ())]
    if (file.table.log or file.table.of_tokens) and not shown:
        shown = [name for name in source.get("shown", ()) if name in table]
        # The rest of a log names the system, or holds the judge's reasons.
        telling += [name for name in file.table.names if name not in shown]
    return {
        "table": table,
        "columns": shown or None,
        "telling": telling,
        "media": options.media or options.file.parent,
        "job": "mend" if options.mend else "measure",
        "checker": options.checker,
    }


def host(session: Session, options: Namespace) -> None:
    """Serve until Ctrl-C."""
    from bayes_decontam.review.server import listen

    server, address = listen(session, options.port)
    print(f"Review at {address}\nEach answer is saved to {session.sheet.path}. Ctrl-C ends it.")
    if not options.no_browser:
        # A browser in the terminal would not return before it is closed.
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run()
    server.close()
    print(f"\n{session.sheet.path} holds {count(len(session.sheet.lines), 'answer')}.")
    session.wait()
