"""Linear regression with missing values."""
