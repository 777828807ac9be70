"""All that is known of the rows, in the form that every model takes."""

from bayes_decontam.data.records import UNVERIFIED, Data, Rows

__all__ = ["UNVERIFIED", "Data", "Rows"]
