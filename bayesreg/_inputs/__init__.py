"""Validation of user data, and its conversion to float64 arrays, for every estimator."""
