"""The default and shrinkage priors on a linear predictor's coefficients."""
