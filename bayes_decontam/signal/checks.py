"""What may make a signal fraction wrong, or empty of information."""

from dataclasses import replace

import numpy as np

from bayes_decontam._base.verdicts import Verdict, listing
from bayes_decontam.inputs.containers import take_rows
from bayes_decontam.inputs.leakage import leakage_verdict
from bayes_decontam.signal.events import OFF, ON, SIGNAL, Events
from bayes_decontam.signal.ranks import Ranks

_FEWEST_EVENTS = 30
_LEAST_SEPARATION = 4.0
_WORST_FIT = 0.002


def overlap_verdict(events: Events) -> Verdict:
    """Name the slices whose on events have no off events to be compared with."""
    share = events.slice_shares(ON)
    alone = (share > 0) & (events.slice_shares(OFF) == 0)
    if not alone.any():
        return Verdict("overlap", "pass", "Every on event has off events to be compared with.")
    names = listing(events.slice_names[alone])
    return Verdict(
        "overlap",
        "fail" if share @ alone > 0.05 else "note",
        f"{share @ alone:.1%} of the on events have values of by that off lacks ({names}). They "
        "are left out: the fraction and the count are those of the rest.",
        "To count them, record off events under those conditions, or merge like values.",
    )


def size_verdict(ranks: Ranks) -> Verdict:
    """Fail if a sample is worth too few events for the large-sample approximations."""
    sizes = {name: 1 / (each.share @ each.unit) for name, each in ranks.histograms.items()}
    worth = ", ".join(f"{size:,.0f} ({name})" for name, size in sizes.items())
    message = f"The samples are worth {worth} independent events of equal weight."
    if min(sizes.values()) >= _FEWEST_EVENTS:
        return Verdict("sample_sizes", "pass", message)
    return Verdict(
        "sample_sizes",
        "fail",
        f"{message} Below {_FEWEST_EVENTS}, the limits and the significance are rough.",
        "Pass more events, or look for a few weights that outweigh the rest. The counts of a "
        "histogram are frequencies, not weights.",
    )


def telling_feature_verdict(events: Events) -> Verdict:
    """Name a feature that alone tells on from off, which would make every event signal."""
    rows = np.flatnonzero((events.sample != SIGNAL) & (events.frequency > 0))
    verdict = leakage_verdict(take_rows(events.features, rows), events.sample[rows])
    if verdict.ok:
        return verdict
    remedy = "Here the label is on or off, so the whole of on may pass for signal."
    return replace(verdict, remedy=f"{remedy} {verdict.remedy}")


def separation_verdict(ranks: Ranks) -> Verdict:
    """Fail if the signal sample cannot be told from the background."""
    assert ranks.signal is not None
    upper = ranks.off.share.cumsum() > 0.5 + 1e-9
    lead = (ranks.signal.share - ranks.off.share) @ upper
    error = np.sqrt(sum(each.share @ each.unit for each in ranks.histograms.values()) / 4)
    if lead > _LEAST_SEPARATION * error:
        return Verdict("separation", "pass", "The features tell the signal sample from off.")
    return Verdict(
        "separation",
        "fail",
        "With this many events, the features hardly tell the signal sample from off. The "
        "posterior of the fraction is mostly its flat prior, and is no measurement.",
        "Add features in which the signal differs from the background, or more events.",
    )


def mixture_verdict(p_value: float) -> Verdict:
    """Fail if no mixture of the two other samples explains on."""
    if p_value >= _WORST_FIT:
        return Verdict("mixture", "pass", f"On looks like off plus signal (p = {p_value:.2g}).")
    return Verdict(
        "mixture",
        "fail",
        f"On is not a mixture of off and the signal sample (p = {p_value:.1g}). Its signal "
        "differs from that sample, or its background from off, and the limits may not hold.",
        "Check the signal sample, and name any condition that drifts with by.",
    )
