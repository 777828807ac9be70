"""The result types, with their checks, wording and storage."""
