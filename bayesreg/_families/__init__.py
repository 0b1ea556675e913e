"""Likelihood families: each written once, for the sampler, the criteria and prediction."""
