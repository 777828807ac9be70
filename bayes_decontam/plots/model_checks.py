"""Pictures that say whether to trust the class-conditional model."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayes_decontam.plots import style
from bayes_decontam.results.fit import Fit
from bayes_decontam.results.predictive import counts_and_chances
from bayes_decontam.results.result import require_kind
from bayes_decontam.sampling.quantities import as_diagonals, by_agreement, flat

_DOTS: dict[str, Any] = {"color": style.INK, "markersize": 4, "clip_on": False, "zorder": 2.1}


@style.picture
def ladders(fit: Fit, *, classes: Any = None) -> Figure:
    """Draw each ladder against its posterior predictive band.

    A ladder holds the rows whose scores favour one class, from the least sure to the surest. The
    share of them that carry its label should level off, and what it then lacks of 100% is read
    as noise. Dots outside the band are what the class-conditional model cannot explain.

    Parameters
    ----------
    fit : Fit
    classes : sequence, optional
        The ladders to show; by default the twelve that fit worst.
    """
    require_kind(fit, Fit, "plots.ladders")
    posterior = fit.posterior_under("class-conditional")
    diagonals, (sizes, observed) = as_diagonals(posterior), fit.data.agreement_counts
    if by_agreement(posterior):
        chance = counts_and_chances(fit.data, diagonals)[1][..., 0]
    else:
        chance = counts_and_chances(fit.data, fit.draws)[1]
        chance = np.diagonal(chance, axis1=1, axis2=3).transpose(0, 2, 1)
    replicated = np.random.default_rng(fit.sampling.seed).binomial(sizes, chance)
    misfit = ((observed - replicated.mean(axis=0)) ** 2 / (replicated.var(axis=0) + 1)).sum(axis=1)
    shown, of_all = style.choose(classes, fit.classes, misfit, style.MOST_PANELS, "that fit worst")
    lower, upper = np.quantile(replicated, style.TAILS, axis=0)
    plateau = np.median(diagonals.agreement, axis=0)

    wrap = 3 if len(shown) <= 9 else 4
    figure, axes = style.panels(len(shown), (2.6, 2.4), wrap=wrap, sharex=True, sharey=True)
    for ax, ladder in zip(axes, shown, strict=True):
        rungs = np.flatnonzero(sizes[ladder])
        at, size = (ladder, rungs), sizes[ladder, rungs]
        band = lower[at] / size, upper[at] / size
        ax.plot(rungs + 1, observed[at] / size, "o", label="observed, by rung", **_DOTS)
        ax.fill_between(rungs + 1, *band, label="90% predictive band", **style.BAND)
        ax.axhline(plateau[ladder], color=style.ORANGE, ls="--", label="level for a pure class")
        ax.set(title=style.as_labels(fit.classes)[ladder], ylim=(0, 1))
        ax.set_xticks([1.5, sizes.shape[1] - 0.5], ["unsure", "surest"])
        ax.yaxis.set_major_formatter(style.percent_ticks())
    figure.supylabel("rows given the ladder's label", fontsize="medium")
    return style.finish(
        figure, f"Ladders: agreement with the label as the scores get surer{of_all}"
    )


@style.picture
def prior_posterior(fit: Fit, *, classes: Any = None) -> Figure:
    """Draw the class-conditional prior and posterior of the share of wrong labels.

    The curves are cumulative, since the prior has a spike at no noise. Where they are close, the
    data have said little. On the recoverable set the prior ends at the data's upper bound on κ.

    Parameters
    ----------
    fit : Fit
    classes : sequence, optional
        The labels to show after the total; by default the eleven least certain.
    """
    require_kind(fit, Fit, "plots.prior_posterior")
    posterior = fit.posterior_under("class-conditional")
    spread = flat(posterior["contamination"]).std(axis=0)
    most = style.MOST_PANELS - 1
    shown, of_all = style.choose(classes, fit.classes, spread, most, "least certain labels")
    names = style.as_labels(["all labels", *fit.classes[shown]])

    figure, axes = style.panels(len(names), (2.4, 2.2), wrap=4, sharey=True)
    prior, drawn = (
        [flat(group["noise_rate"]), *flat(group["contamination"]).T[shown]]
        for group in (fit._first_stage["prior"], posterior)
    )
    for ax, name, before, after in zip(axes, names, prior, drawn, strict=True):
        ax.ecdf(before, color=style.GREY, linestyle="--", label="prior")
        ax.ecdf(after, color=style.BLUE, label="posterior")
        ax.set(title=name, xlim=(0, None), xlabel="wrong labels")
        ax.xaxis.set_major_formatter(style.percent_ticks())
    figure.supylabel("cumulative probability", fontsize="medium")
    return style.finish(figure, f"Prior and posterior under class-conditional noise{of_all}")
