"""Fits and predictions on Dask data."""
