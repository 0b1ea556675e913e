"""The dynamic linear model."""
