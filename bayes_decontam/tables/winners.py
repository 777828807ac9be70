"""The ways of writing which of two systems won."""

import pandas as pd

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.inputs.spelling import bare

_SPELLINGS = {
    "first": "first|model_1|model_a|model a|output_1|a|[[a]]|left|1|1.0",
    "second": "second|model_2|model_b|model b|output_2|b|[[b]]|right|2|2.0",
    "tie": "tie|tie (bothbad)|draw|equal|both|neither|[[c]]|0|0.0|1.5",
}
WINNERS = {word: name for name, words in _SPELLINGS.items() for word in words.split("|")}


def as_winners(cells: pd.Series, pairs: pd.DataFrame | None = None) -> pd.Series:
    """As "first", "second" or "tie", also where a cell names one of its row's `pairs`."""
    text = cells.astype("str").str.strip()
    words = {cell: bare(cell) for cell in text.dropna().unique()}
    numbers = {word.removesuffix(".0") for word in words.values()}
    if "0" in numbers and "2" not in numbers:
        raise InputError(
            f"The column {cells.name!r} has 0 but no 2, so 0 may be a tie, a loss or the first "
            "system. Write first, second or tie."
        )
    found = text.map({cell: WINNERS.get(word, cell) for cell, word in words.items()}).astype("str")
    if pairs is not None:
        named = [text.to_numpy() == side.astype("str").to_numpy() for _, side in pairs.items()]
        # Systems may be called A and B, which are also words for the places.
        place = found.isin(["first", "second"])
        kept = place & (place & ~named[0] & ~named[1]).any()
        found = found.mask(~kept & named[0], "first").mask(~kept & named[1], "second")
    return found
