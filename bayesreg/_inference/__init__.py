"""Samplers of a log density, and their stopping rule. No module here imports an estimator."""
