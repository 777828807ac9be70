"""The command that serves a review."""

import threading
import webbrowser
from argparse import Namespace
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from bayes_decontam._base.verdicts import Checks
from bayes_decontam.cli import takeaways
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.report.contents import source_of
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.review.cards import Cards
from bayes_decontam.review.session import Session


def run(fit: AboutRows, folder: Path, telling: Collection[str], options: Namespace) -> Checks:
    """Review the fitted file. The sheet lies in the fit's `folder`, unless another is named."""
    file, source = takeaways.fitted_file(fit, options), source_of(fit)
    shown = list(file.matching(options.show, "--show"))
    ignored = set(map(name_key, source.get("ignored", ())))
    table = file.cells([n for n in file.table.names if n in shown or name_key(n) not in ignored])
    # A long table of a crowd has a line for each answer.
    table = table[~table.index.duplicated()].reindex(fit.data.rows.index.labelled_names)
    roles = source.get("columns", {})
    telling = [*telling, *file.added.values()]
    telling += [name for role in ("answer", "annotator") for name in roles.get(role, ())]
    if (file.table.log or file.table.of_tokens) and not shown:
        shown = [name for name in source.get("shown", ()) if name in table]
        # The rest of a log names the system, or holds the judge's reasons.
        telling += [name for name in file.table.names if name not in shown]
    session = Session(
        fit,
        Cards(fit.data, table, options.media or options.file.parent, shown or None, telling),
        options.answers or folder / "review.csv",
        job="mend" if options.mend else "measure",
        checker=options.checker,
        n=options.rows,
        width=options.width,
        corrected=partial(takeaways.corrected, options=options),
        target=options.target,
        true_class=options.true_class or options.require_class,
        require=options.require or None,
    )
    host(session, options)
    return fit.check()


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
    print(f"\n{session.sheet.path} holds {len(session.sheet.lines):,} answers.")
    session.wait()
