"""A result for others to read: a web page, tables and JSON, and a summary for notebooks."""

from bayes_decontam.report.files import write_report

__all__ = ["write_report"]
