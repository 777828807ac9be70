"""Token labels.

The 12,000 words of `pico_tokens`, from 188 abstracts in which Mechanical Turk workers marked the
trial's participants. A fit gets each word's label, the other workers' votes, and the abstract as
`groups`. An audit gives it the true classes, by a medical student, of all the words of 20 random
abstracts. Intervals on the noise rate are 90%, with no slack, from 250 draws a chain.

The prior is the shipped one, which was learnt from this set among others, so this is no held-out
test. [Real labels](real_labels.md) has the set under a prior that has not seen it.
"""

import numpy as np
import pandas as pd

import bayes_decontam as bd
from benchmarks.common import flat_draws, holds, interval
from benchmarks.real_sets import QUICK, Case, with_votes

ABSTRACTS = 20


def run(options):
    arrays = options.load("pico_tokens")
    case = Case("pico_tokens", arrays["noisy"].astype(int), arrays["true"].astype(int), 2)
    case, abstract = with_votes(options, case, arrays["answers"]), arrays["item"]
    fit = bd.decontaminate(case.given, **case.arguments, groups=abstract, **QUICK)
    lines = []
    for seed in options.replicates(10):
        chosen = np.random.default_rng(seed).choice(np.unique(abstract), ABSTRACTS, replace=False)
        verified = pd.Series(case.true)[np.isin(abstract, chosen)]
        after = fit.update(verified, random_seed=seed, progressbar=False)
        ends = interval(flat_draws(after.idata, "noise_rate"))
        lines.append(
            {
                "words verified": len(verified),
                "wrong among them": np.mean(case.given[verified.index] != verified),
                "lower": ends[0],
                "upper": ends[1],
                "covered": holds(ends, case.rate),
                "converged": all(v.ok for v in after.verdicts if "convergence" in v.name),
            }
        )
    audits = pd.DataFrame(lines)
    summary = {
        "audits": str(len(audits)),
        "true rate": case.rate,
        "covered": audits["covered"].mean(),
        "width": (audits["upper"] - audits["lower"]).mean(),
        "width with nothing verified": np.ptp(interval(flat_draws(fit.idata, "noise_rate"))),
    }
    return {"The noise rate": pd.DataFrame([summary]), "Each audit": audits}
