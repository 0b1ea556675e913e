"""The models that are not regressions, one in each directory."""
