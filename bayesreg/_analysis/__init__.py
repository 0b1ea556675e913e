"""Statistics of draws and pointwise log-likelihoods. No module here imports a model."""
