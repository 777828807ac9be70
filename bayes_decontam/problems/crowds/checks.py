"""Whether the answers can identify the noise, and whether they behave as the model assumes."""

import numpy as np
import xarray as xr

from bayes_decontam._base.verdicts import Verdict
from bayes_decontam.cells.weak import Ladders
from bayes_decontam.inputs.answers import Answers
from bayes_decontam.problems.weak.posterior import class_probabilities
from bayes_decontam.sampling.quantities import flat

_LEAST_OVERLAPPING_ROWS = 30
_CLEAR = 3.5
_LEAST_GAP = 0.02


def identification_verdict(answers: Answers, ladders: Ladders | None) -> Verdict:
    """Without scores, it takes three answers on a row to say which annotator errs."""
    if ladders is not None:
        return Verdict("identification", "pass", "The scores help to identify the noise.")
    overlap = int(np.sum(answers.of_people().row_counts + answers.is_rule.sum() >= 3))
    if overlap >= _LEAST_OVERLAPPING_ROWS:
        return Verdict("identification", "pass", f"{overlap:,} rows have three answers or more.")
    return Verdict(
        "identification",
        "fail",
        f"There are no usable scores, and only {overlap} rows have three answers or more. The "
        "data do not identify each annotator's noise, so the answer leans on the prior.",
        "Pass features that tell the classes apart, or have more rows answered three times.",
    )


def independence_verdict(
    posterior: xr.Dataset, answers: Answers, ladders: Ladders | None, rng: np.random.Generator
) -> Verdict:
    """Compare the share of unanimous rows with that in answers replicated from the posterior.

    When some rows are hard for everyone, errors bunch there and more of the others are unanimous.
    """
    answers = answers.of_people()
    shared = np.flatnonzero(answers.row_counts >= 2)
    if len(shared) < _LEAST_OVERLAPPING_ROWS:
        return Verdict(
            "independence",
            "note",
            "Too few rows have answers from several people to check that errors are independent. "
            "Errors on rows that the scorer finds hard too are booked as overlap of the classes.",
        )
    observed = np.mean(answers.votes[shared].max(axis=1) == 1)
    n_classes = len(answers.classes)
    by_annotator = answers.as_votes.table[shared].sign()
    replicated = []
    for theta, prior in zip(
        flat(posterior["theta"].sel(annotator=answers.annotators)),
        class_probabilities(posterior, ladders, by_row=False),
        strict=True,
    ):
        all_give = np.exp(by_annotator @ np.log(theta).reshape(len(theta), -1))
        unanimous = all_give.reshape(-1, n_classes, n_classes).sum(axis=2)
        chance = np.sum(unanimous * (prior if ladders is None else prior[ladders.cell[shared]]), 1)
        replicated.append(np.mean(rng.random(len(shared)) < chance))
    expected = np.mean(replicated)
    found = (
        f"{observed:.1%} of the rows with several answers are unanimous, and the model expects "
        f"{expected:.1%}."
    )
    if abs(observed - expected) <= max(_CLEAR * float(np.std(replicated)), _LEAST_GAP):
        return Verdict("independence", "pass", found)
    return Verdict(
        "independence",
        "fail",
        f"{found} Annotators do not err independently, as when some rows are hard for all of them, "
        "so their accuracies and the rows' probabilities are too confident.",
        "Use the probabilities to rank the rows, and verify a sample before relying on them.",
    )
