"""Blocked Gaussian transport: the sampler of regressions with group effects, in any family."""
