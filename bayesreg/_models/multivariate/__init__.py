"""Shared code of the models with a covariance matrix."""
