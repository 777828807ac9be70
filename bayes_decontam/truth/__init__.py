"""Inference about the true classes of rows: the truth model, risks, label issues and audits."""
