"""ImageNet's noise rate.

`imagenet_real` has ILSVRC-2012's labels and one model's predicted classes, passed as `votes`. Its
true classes are those of the ReaL raters of Beyer et al. Each audit verifies 200 rows, and its fit
has 2 x 300 draws. GLIDE gets the same budget, with the model's disagreement as its proxy. Intervals
are 90%, with no slack. The model for over 200 classes was developed with this set in view.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import bayes_decontam as bd
from benchmarks import peers
from benchmarks.common import flat_draws, holds, interval, interval_score


def run(options):
    real = options.load("imagenet_real")
    wrong, disputed = (real["noisy"] != each for each in (real["true"], real["predictions"][:, 0]))
    fit = bd.decontaminate(real["noisy"], votes=real["predictions"], draws=300, random_seed=0)
    lower, upper = interval(flat_draws(fit.idata, "noise_rate"))
    unaudited = {"wrong": wrong.mean(), "lower": lower, "upper": upper}
    unaudited["AUC of p_wrong"] = roc_auc_score(wrong, fit.label_issues()["p_wrong"])
    unaudited["AUC of disagreement"] = roc_auc_score(wrong, disputed)

    def audit(seed):
        rows = fit.plan_audit(200, random_seed=seed).rows
        audited = fit.update(pd.Series(real["true"][rows], rows), random_seed=seed)
        return interval(flat_draws(audited.idata, "noise_rate"))

    def judged(ends):
        return {
            "audits": str(len(ends.T)),
            "coverage": holds(ends, wrong.mean()).mean(),
            "width": np.ptp(ends, axis=0).mean(),
            "interval score": interval_score(ends, wrong.mean()).mean(),
        }

    # GLIDE costs next to nothing, so more audits pin its figures down.
    glide = [peers.stratified(1.0 * wrong, 1.0 * disputed, 200, s) for s in options.replicates(200)]
    found = {"bayes_decontam": options.repeat(30, audit), "GLIDE": glide}
    lines = {name: judged(np.transpose(ends)) for name, ends in found.items()}
    return {
        "With nothing verified": pd.DataFrame([unaudited]),
        "After an audit": pd.DataFrame(lines).T.rename_axis("method"),
    }
