"""Terms that add to a linear predictor."""
