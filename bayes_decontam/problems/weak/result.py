"""What the results of partial labels and of crowds have in common."""

from bayes_decontam._base.verdicts import InputError
from bayes_decontam.sampling.settings import check_sizes

MAX_STORED_VALUES = 100_000_000


def check_storage(values_per_draw: int, draws: int, chains: int, what: str, remedy: str) -> None:
    """Refuse a posterior that is too large to hold, before any work is done."""
    check_sizes(draws, chains)
    if values_per_draw * draws * chains > MAX_STORED_VALUES:
        raise InputError(
            f"{what} make {values_per_draw * draws * chains:,} values in {chains * draws:,} draws, "
            f"and the limit is {MAX_STORED_VALUES:,}. Ask for fewer draws, or {remedy}."
        )
