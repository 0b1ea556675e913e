"""Approximations with a bounded or audited error, which save passes over many rows."""
