"""Models with a user-defined likelihood."""
