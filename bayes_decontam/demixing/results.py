"""The results of demixing samples and documents."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayes_decontam._base.arrays import Seed, own_rng
from bayes_decontam._base.verdicts import InputError, Verdict, warn_of_failures
from bayes_decontam.demixing.posterior import describe_classes
from bayes_decontam.inputs.index import RowIndex
from bayes_decontam.results.result import Result, RowClasses
from bayes_decontam.results.summary import interval
from bayes_decontam.results.wording import share_in_words
from bayes_decontam.truth.clean import QUANTILES
from bayes_decontam.truth.description import DEFAULT_BINS, Description

_SAMPLES_PRINTED = 20
_CLASSES_PRINTED = 6
_MOST_DOCUMENTS_IN_SUMMARY = 24


@dataclass(frozen=True, eq=False, repr=False)
class Demixing(RowClasses):
    """The classes behind a set of unlabelled samples. ``print`` says it in words.

    Classes are numbered from 0, in the order of the samples in which they stand out most. A
    number means the same class in every chain and draw. `summary` lists ``pi`` and ``prevalence``.

    Attributes
    ----------
    idata : xarray.DataTree
        For ArviZ. Its posterior holds ``pi[mixture, true]``, the share of each class in each
        sample; ``theta[true, mixture]``, its reverse; and ``prevalence[true]`` over all rows.
    """

    # Files of earlier releases lack both.
    _index: RowIndex | None = None
    _lines: pd.DataFrame | None = None

    _made_by = "demix"
    _title = "Demixing"

    def clean_distribution(
        self,
        values: Any,
        *,
        quantiles: ArrayLike = QUANTILES,
        bins: int | ArrayLike = DEFAULT_BINS,
        random_seed: Seed = None,
        progressbar: bool = True,
    ) -> xr.DataTree:
        """Infer how a feature is distributed within each class.

        Parameters
        ----------
        values : array-like of shape (rows,) or (rows, features)
            Any finite numbers, whether or not the scorer saw them. Samples that came as a mapping
            lie one below the other, in its order.
        quantiles, bins, random_seed, progressbar
            As for `Fit.clean_distribution`.

        Returns
        -------
        xarray.DataTree
            ``posterior`` holds ``mean``, ``quantile``, ``cdf`` and ``histogram`` by class,
            ``observed_data`` the same for the rows that are likeliest in each class, and
            ``constant_data`` the ``edges``. A table of values adds the dimension ``feature``.
        """
        if self._index is None or self._lines is None:
            raise InputError("This result was saved without its rows' cells. Run demix again.")
        posterior, lines = self._posterior, self._lines
        classes, worth = posterior.get_index("true"), lines["worth"].to_numpy()
        likeliest = self._probabilities.to_numpy().argmax(axis=1)
        feature = Description(values, self._index, likeliest, worth, len(classes), quantiles, bins)
        draws = describe_classes(feature, posterior, lines, own_rng(random_seed), progressbar)
        tree = xr.DataTree.from_dict(feature.completed({"posterior": draws}, classes))
        failed = [verdict for verdict in self.verdicts if not verdict.ok]
        warn_of_failures(failed)
        tree.attrs["assumption"] = "a class is the same in every sample"
        tree.attrs["verdicts"] = json.dumps([asdict(verdict) for verdict in failed])
        return tree

    @property
    def _main_variables(self) -> list[str]:
        return ["pi", "prevalence"]

    def _describe(self) -> list[str]:
        pi = self._posterior["pi"]
        shown = pi.head(mixture=_SAMPLES_PRINTED, true=_CLASSES_PRINTED)
        table = pd.DataFrame(
            [list(map(share_in_words, row)) for row in shown.transpose("mixture", "true", ...)],
            index=shown["mixture"].to_numpy(),
        )
        return [
            f"{pi.sizes['true']} classes in {pi.sizes['mixture']} samples, from "
            f"{len(self._probabilities):,} rows. Each sample's shares, with 90% intervals:",
            table.add_prefix("class ").to_string(),
            *(["The rest are in summary()."] if shown.size < pi.size else []),
            "This assumes that a class is the same in every sample and has rows of its own.",
        ]


@dataclass(frozen=True, eq=False, repr=False)
class Topics(Result):
    """The topics behind a table of word counts. ``print`` says it in words.

    Topics are numbered from 0. A number means the same topic in every chain and draw. `summary`
    lists ``prevalence`` and, up to 24 documents, ``shares``.

    Attributes
    ----------
    idata : xarray.DataTree
        For ArviZ. Its posterior holds ``topics[topic, word]``, P(word | topic);
        ``shares[document, topic]``, the share of a document's words from each topic; and
        ``prevalence[topic]``, the same for all documents together.
    """

    idata: xr.DataTree
    verdicts: tuple[Verdict, ...]

    _made_by = "topics"
    _title = "Topics"

    def top_words(self, n: int = 10, *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Each topic's `n` likeliest words.

        Returns
        -------
        pandas.DataFrame
            By (topic, word): the ``probability`` of the word in the topic, ``lower`` and ``upper``.
        """
        tables: dict[int, pd.DataFrame] = {}
        for topic, draws in enumerate(self._topics.transpose("topic", ...)):
            mean = draws.mean(("chain", "draw")).to_series().nlargest(n)
            lower, upper = (
                end.to_series() for end in interval(draws.sel(word=mean.index), ci_prob)
            )
            tables[topic] = pd.DataFrame({"probability": mean, "lower": lower, "upper": upper})
        return pd.concat(tables, names=["topic"])

    def anchor_words(self, n: int = 10, *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Each topic's `n` words that most surely belong to it alone.

        Words are ranked by ``lower``, so a rare word does not win by luck. A word is listed only
        if most of its occurrences belong to the topic.

        Returns
        -------
        pandas.DataFrame
            By (topic, word): ``purity``, which is P(topic | word), its ``lower`` and ``upper``
            ends, and the word's ``count`` in all documents.
        """
        prevalence = self._posterior["prevalence"].astype(np.float32)
        count = self.idata["observed_data"].to_dataset()["word_count"].to_series()
        frequency = xr.dot(self._topics, prevalence, dim="topic").clip(min=1e-30)
        tables: dict[int, pd.DataFrame] = {}
        for topic, draws in enumerate(self._topics.transpose("topic", ...)):
            purity = draws * prevalence.isel(topic=topic) / frequency
            lower, upper = (end.to_series() for end in interval(purity, ci_prob))
            mean = purity.mean(("chain", "draw")).to_series()
            table = pd.DataFrame({"purity": mean, "lower": lower, "upper": upper, "count": count})
            tables[topic] = table[mean > 0.5].nlargest(n, ["lower", "count"])
        return pd.concat(tables, names=["topic"])

    @property
    def _topics(self) -> xr.DataArray:
        return self._posterior["topics"]

    @property
    def _main_variables(self) -> list[str]:
        few = self._posterior.sizes["document"] <= _MOST_DOCUMENTS_IN_SUMMARY
        return ["prevalence", "shares"] if few else ["prevalence"]

    def _tables(self) -> dict[str, pd.DataFrame]:
        shares = self._posterior["shares"].mean(("chain", "draw")).to_pandas()
        return {
            "top_words": self.top_words().reset_index(),
            "anchor_words": self.anchor_words().reset_index(),
            "shares": pd.DataFrame(shares).reset_index(),
        }

    def _describe(self) -> list[str]:
        posterior = self._posterior
        sizes, anchors = posterior.sizes, self.anchor_words(6).reset_index()
        lines = [
            f"{sizes['topic']} topics in {sizes['document']:,} documents, over {sizes['word']:,} "
            "words. Each topic's share of the text, with a 90% interval, and its anchor words:"
        ]
        for topic, share in enumerate(posterior["prevalence"].transpose("topic", ...)):
            words = ", ".join(map(str, anchors.loc[anchors["topic"] == topic, "word"])) or "none"
            lines.append(f"  topic {topic}: {share_in_words(share)}; {words}")
        return [*lines, "This assumes that a topic never varies and has words of its own."]
