"""A review without its display: messages come in, and the state to show goes out."""

import getpass
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain
from numbers import Integral, Real
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from bayes_decontam._base.verdicts import InputError, require_one_of, without_warnings
from bayes_decontam.data.records import UNDECIDED
from bayes_decontam.inputs.spelling import name_key
from bayes_decontam.results.about_rows import AboutRows
from bayes_decontam.review import progress
from bayes_decontam.review.answers import Base, Said, check_number, choices_of, code_in
from bayes_decontam.review.cards import Cards
from bayes_decontam.review.results import with_corrections, write_results
from bayes_decontam.review.sheet import CANT_TELL, NONE_OF_THESE, Line, Sheet
from bayes_decontam.review.stage import Job, stage_of
from bayes_decontam.truth.aims import Aim
from bayes_decontam.truth.live import Check, Estimate

type State = dict[str, Any]

_WIDTH = 0.05
# A full fit starts after so many answers, or once less than this share of the draws counts.
_ROUND, _EFFECTIVE = 25, 0.5
_MOST_FOLLOWED, _HISTORY, _TRACE, _LONGEST_REMARK = 100, 50, 200, 10_000


class Session:
    """The options are those of `Fit.review`. `corrected` makes the table that a review ends in.

    A message has a ``type``: "state", "answer" (with ``row``, ``choice``, ``remark`` and whether it
    is a ``change``), "undo", "job" or "finish". It may name an answered row to ``open``, and the
    row that it is ``showing``, whose cells are then not sent again. ``static/review.js`` has the
    type of the state.
    """

    # How many of the fit's rows lie behind one of the table: for tags, its cells.
    _per_row = 1

    def __init__(
        self,
        fit: AboutRows,
        cards: Cards,
        sheet: Path | Sheet,
        *,
        job: Job = "measure",
        checker: str | None = None,
        n: int | None = None,
        width: float | None = None,
        corrected: Callable[[Any], pd.DataFrame] | None = None,
        **aim: Any,
    ) -> None:
        if aim.get("target") == "second-look":
            job, aim = "second-look", {}
        span = Aim.among(aim).span(fit.data)
        _check_request(fit, job, n, width, np.inf if span else 1)
        self.sheet = sheet if isinstance(sheet, Sheet) else Sheet(sheet, fit.data)
        self._cards = cards
        self._base = Base(fit, self.sheet, job == "second-look")
        settles = aim.get("target") in ("best", "decision") or aim.get("require") is not None
        self._width = width or (None if n or settles else _WIDTH * (span or 1))
        self._n, self._aim = n, aim
        self._corrected = corrected or partial(with_corrections, cards.table)
        name = (checker or "").strip() or getpass.getuser()
        known = [*map(str, fit.data.answers), *(who for _, who in self.sheet.lines)]
        self._checker = next((each for each in known if name_key(each) == name_key(name)), name)
        self._kind, self._classes = choices_of(fit.data)

        self._lock, self._fitting = threading.RLock(), threading.Lock()
        self._worker: threading.Thread | None = None
        self._job, self._stage = job, stage_of(fit, job, self._checker, self._width, aim)
        self._fitted: Said = {}
        self._queue = self._rows(self._stage.queue)
        self._trace: dict[int, Estimate] = {}
        self._failure: tuple[Said, str] | None = None
        self._finishing, self._written = False, ""
        self._trace[0] = self._stage.live.given([])
        self._base.new(self.sheet.lines)

    @property
    def fit(self) -> AboutRows:
        """The fit with every answer on the sheet. This waits for sampling."""
        with self._lock:
            self.sheet.refresh()
        return cast(AboutRows, self._result(self._refit()))

    def wait(self) -> None:
        """Return once nothing is running in the background."""
        while (worker := self._worker) is not None:
            worker.join()

    def handle(self, message: Mapping[str, Any]) -> State:
        """Act on a message. An answer is on the disk before this returns, or else an ``error``."""
        with self._lock:
            try:
                self.sheet.refresh()
                self._act(message)
                return self._state(message)
            except InputError as error:
                return {"error": str(error)}
            except OSError as error:
                return {"error": f"Nothing was saved: {error}. Mend that, and answer again."}

    def _act(self, message: Mapping[str, Any]) -> None:
        kind = message.get("type")
        require_one_of("type", str(kind), ("state", "answer", "undo", "job", "finish"))
        if kind == "answer":
            self._answer(message)
        elif kind == "undo" and self._own():
            with self.sheet.editing() as lines:
                rows = self._own()[-1:]
                for item in chain.from_iterable(map(self._items, rows)):
                    lines.pop((item, self._checker), None)
            self._queue = [*rows, *self._queue]
        elif kind == "job":
            require_one_of("job", str(message.get("job")), self._jobs())
            self._job = message["job"]
        elif kind == "finish":
            self._finishing = True
        if kind != "state":
            self._written, self._failure = "", None

    def _rows(self, items: Iterable[int]) -> list[int]:
        """The rows of the table, each once, that these of the fit belong to."""
        return list(dict.fromkeys(item // self._per_row for item in items))

    def _items(self, row: int) -> list[int]:
        """The fit's rows that this checker may answer behind one of the table."""
        items = range(row * self._per_row, (row + 1) * self._per_row)
        return [item for item in items if not self._base.holds(item, self._checker)]

    def _said(self, row: int, message: Mapping[str, Any]) -> dict[int, str]:
        """The class of each of a row's `_items`, or nothing if the message has no answer."""
        choice, choices = message.get("choice"), [*self._classes, CANT_TELL, NONE_OF_THESE]
        if self._kind == "number" and choice != CANT_TELL:
            check_number(self._base.fit.data, choice)
            choices = [choice := str(choice)]
        elif self._kind == "pair":
            choices.remove(NONE_OF_THESE)
        return dict.fromkeys(self._items(row), str(choice)) if choice in choices else {}

    def _line(self, row: int) -> Line | None:
        """This checker's answer."""
        return self.sheet.lines.get((row, self._checker))

    def _answer(self, message: Mapping[str, Any]) -> None:
        row = message.get("row")
        is_row = isinstance(row, int) and 0 <= row < len(self._cards.table)
        if row is None or not is_row or not (said := self._said(row, message)):
            raise InputError("That is no answer to a row of this review. Reload the page.")
        remark = str(message.get("remark", ""))[:_LONGEST_REMARK]
        with self.sheet.editing() as lines:
            before = {item: lines.pop((item, self._checker), None) for item in said}
            if (earlier := self._line(row)) and not message.get("change"):
                if any(line and line.true != said[item] for item, line in before.items()):
                    raise InputError(
                        f"This row was answered as {earlier.true!r} in another window. That answer "
                        "stands, and you can change it in the history."
                    )
                remark = remark or earlier.remark
            lines |= {(item, self._checker): Line(true, remark) for item, true in said.items()}

    def _own(self) -> list[int]:
        """The rows whose answers this checker may change, oldest first."""
        mine = (item for item, who in self.sheet.lines if who == self._checker)
        return self._rows(item for item in mine if not self._base.holds(item, self._checker))

    def _jobs(self) -> list[str]:
        data = self._stage.fit.data
        others = (data.answers.drop(columns=self._checker, errors="ignore") >= 0).any(axis=None)
        return (
            ["measure"]
            + ["mend"] * (not data.stand_in)
            + ["second-look"] * bool(others or self._job == "second-look")
        )

    def _open_rows(self) -> list[int]:
        """Only a second look may take a row that another checker has answered meanwhile."""
        taken = {
            item
            for (item, who), line in self.sheet.lines.items()
            if who == self._checker or (self._job != "second-look" and line.true != CANT_TELL)
        }
        queue = self._queue if self._job == self._stage.job else []
        return [row for row in dict.fromkeys(queue) if not taken.issuperset(self._items(row))]

    def _state(self, message: Mapping[str, Any]) -> State:
        own, queue = self._own(), self._open_rows()
        standing = self._standing(queue)
        row = message["open"] if message.get("open") in own else next(iter(queue), None)
        card = None if row is None else self._card(row)
        if row is not None and card is not None:
            card["cells"] = None if message.get("showing") == row else self._cards.front(row)
        return standing | {
            "card": card,
            "classes": self._classes,
            "kind": self._kind,
            "checker": self._checker,
            "sheet": self.sheet.path.name,
            "job": self._job,
            "jobs": self._jobs(),
            "history": [self._entry(row) for row in reversed(own[-_HISTORY:])],
            "revealed": self._cards.back(own[-1]) if own else [],
            "working": self._worker is not None,
            "finishing": self._finishing,
            "written": self._written,
        }

    def _card(self, row: int) -> State:
        line, name = self._line(row), str(self.sheet.names[row])
        # A log names a row after its pair, which would sway the checker.
        if (systems := self._base.fit.data.systems) is not None:
            sides = systems[np.asarray(self._base.fit.data.rows.pair)[row]]
            name = f"#{row}" if all(side in name for side in sides) else name
        return {"row": row, "name": name, "answer": line and line._asdict()}

    def _entry(self, row: int) -> State:
        data, line = self._base.fit.data, self.sheet.lines[row, self._checker]
        given, code = int(data.rows.given[row]), self._base.code(line.true)
        name, label = self.sheet.names[row], data.classes[given]
        wrong = code not in (given, UNDECIDED)
        if data.placeholders[row]:
            label, wrong = "", False
        return {"row": row, "name": str(name), "label": str(label), "wrong": wrong} | line._asdict()

    def _standing(self, queue: list[int]) -> State:
        """The interval and the goal. Starts a full fit if one is due."""
        stage, said = self._stage, self._base.new(self.sheet.lines)
        unfitted = {key: true for key, true in said.items() if key not in self._fitted}
        # The first answers may change the classes that stand for scores.
        code = partial(code_in, stage.fit.data) if stage.fit.data.stand_in else self._base.code
        new = [Check(row, code(true), who) for (row, who), true in unfitted.items()]
        new = [check for check in new if check.true != UNDECIDED]
        followed = [check for check in new[:_MOST_FOLLOWED] if stage.live.can_follow(check)]
        estimate = stage.live.given(followed)
        changed = not self._fitted.items() <= said.items() or self._job != stage.job
        complete = not changed and len(followed) == len(new)
        rough = not complete or estimate.effective < _EFFECTIVE
        n_said = len({(item // self._per_row, who) for item, who in said})
        self._trace = {n: each for n, each in self._trace.items() if n < n_said}
        self._trace[n_said] = estimate

        answered = len(self._rows(item for item, who in self.sheet.lines if who == self._checker))
        reached = met = False
        if self._n:
            met, goal = answered >= self._n, progress.towards_rows(answered, self._n)
        elif self._width and stage.job == "measure":
            reached = estimate.width <= self._width
            # Reweighting alone never meets the goal: the last full fit must meet it too.
            met = reached and complete and stage.live.given([]).width <= self._width
            goal = progress.towards_width(stage, len(new), self._width, reached, met)
        elif stage.sure is not None:
            reached, met, goal = progress.towards_decision(stage, estimate, complete)
        else:
            goal = ""
        n_rows = len(self._rows(item for item, _ in unfitted))
        due = rough or (reached and not met) or n_rows >= min(_ROUND, max(len(queue), 1))
        failure = self._failure[1] if self._failure and self._failure[0] == said else None
        if (due or self._finishing) and not failure and self._worker is None:
            self._worker = threading.Thread(target=self._work, args=(said,), name="review")
            self._worker.start()
        points = [[n, each.lower, each.upper] for n, each in self._trace.items()]
        return {
            "subject": stage.subject,
            "estimate": estimate._asdict(),
            "share": stage.share,
            "rough": rough,
            "trace": points[: -1 : len(points) // _TRACE + 1] + points[-1:],
            "answered": answered,
            "goal": goal,
            "met": met,
            "found": progress.of_mending(stage, estimate, new, queue)
            if stage.job == "mend"
            else "",
            "cautions": [failure] * bool(failure) + progress.cautions(stage),
        }

    def _refit(self) -> AboutRows:
        with self._fitting:
            with self._lock:
                said, job, stage = self._base.new(self.sheet.lines), self._job, self._stage
            if said == self._fitted and job == stage.job:
                return stage.fit
            fit = stage.fit if said == self._fitted else self._base.updated(said)
            fresh = stage_of(fit, job, self._checker, self._width, self._aim)
            with self._lock:
                # The row on the screen stays there.
                self._queue = self._open_rows()[:1] + self._rows(fresh.queue)
                if fresh.subject != stage.subject:
                    self._trace = {}
                self._stage, self._fitted = fresh, said
            return fit

    def _result(self, fit: AboutRows) -> Any:
        """What the user gets for a fit of the sheet."""
        return fit

    def _work(self, said: Said) -> None:
        finishing, written, failure = self._finishing, "", None
        try:
            with without_warnings():  # The page shows the failed checks.
                fit = self._refit()
                if finishing:
                    result = self._result(fit)
                    written = write_results(result, self._corrected(result), self.sheet.path)
        except Exception as error:  # Nobody else would see it.
            what = "The results were not written" if finishing else "The full fit failed"
            failure = said, f"{what}, but your answers are saved. {error}"
        with self._lock:
            self._finishing &= not (finishing or failure)
            self._worker, self._failure, self._written = None, failure, written


def _check_request(
    fit: AboutRows, job: Job, n: int | None, width: float | None, most: float
) -> None:
    require_one_of("job", job, ("measure", "mend", "second-look"))
    if fit._truth.assumptions.noise == "class-conditional":
        raise InputError(
            "A review follows the truth model, which noise='class-conditional' turns off. Fit "
            "again without it."
        )
    if n is not None and width is not None:
        raise InputError("The goal is a number of rows or a width. Pass one of them.")
    if n is not None and not (isinstance(n, Integral) and n > 0):
        raise InputError(f"n must be a whole number of rows, at least 1, not {n!r}.")
    if width is not None and not (isinstance(width, Real) and 0 < width < most):
        raise InputError(f"width must be a share between 0 and 1, such as 0.05, not {width!r}.")
