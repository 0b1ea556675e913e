"""Shared code of the time series models."""
