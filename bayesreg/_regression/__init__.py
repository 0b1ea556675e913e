"""The engine that every regression family shares: passes over rows, priors, and sampling."""
