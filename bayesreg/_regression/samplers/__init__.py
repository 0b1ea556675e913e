"""The samplers of a regression model."""
