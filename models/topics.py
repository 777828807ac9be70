"""Three topics in three documents, each topic with anchor words of its own.

An occurrence of a word is a row and its document is its sample, so this is the demixing model.
`topics` fits it, checks it, and also takes thousands of documents.
"""

import numpy as np
import pymc as pm
from scipy.sparse import csr_array

from bayes_decontam import blocks
from bayes_decontam.demixing.pooling import pool
from bayes_decontam.demixing.shares import draw_shares
from bayes_decontam.sampling.nuts import sample_model

WORDS = np.array(["goal", "match", "coach", "bank", "loan", "rate", "atom", "laser", "orbit"])
SHARES = np.array([[0.6, 0.3, 0.1], [0.1, 0.6, 0.3], [0.3, 0.1, 0.6]])


def topic_model(pools):
    n_topics, n_rungs, n_documents = pools.counts.shape
    sizes = {"true": n_topics, "ladder": n_topics, "rung": n_rungs, "given": n_documents}
    with pm.Model(coords={dim: np.arange(size) for dim, size in sizes.items()}) as model:
        impurity = blocks.falling_impurity(pools.z, n_topics, n_rungs)
        spill = blocks.ladder_spill(n_topics)
        theta = blocks.flat_theta(pools.counts, impurity, spill, n_topics)  # P(document | topic)
        blocks.observe_counts(pools.counts, theta, impurity, spill)
    return model


def main():
    rng = np.random.default_rng(0)
    anchors, common = np.repeat(np.eye(3), 3, axis=1) / 12, 0.75 * rng.dirichlet([9] * 60, 3)
    counts = rng.multinomial(20_000, SHARES @ np.hstack([anchors, common]))
    pools = pool(csr_array(counts), 3, rng)
    idata = sample_model(topic_model(pools), draws=300, random_seed=rng)

    theta = idata["posterior"]["theta"].to_numpy()[0]
    purity = np.mean(list(draw_shares(pools.by_word, theta, pools.dispersion, rng)), axis=0)
    vocabulary = np.append(WORDS, [f"common{number}" for number in range(60)])
    for topic, by_word in enumerate(purity):
        purest = np.argsort(-by_word)[:4]
        print(f"topic {topic}:", ", ".join(f"{vocabulary[w]} {by_word[w]:.2f}" for w in purest))
    return idata


if __name__ == "__main__":
    main()
