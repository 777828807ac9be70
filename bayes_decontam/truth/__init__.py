"""Inference about the true classes of the rows: risks, hard cases, label issues and audits."""
