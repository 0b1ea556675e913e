"""Compiled loops. They know arrays only, and run without the GIL."""
