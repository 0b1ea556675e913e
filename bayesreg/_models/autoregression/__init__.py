"""AutoRegressor."""
