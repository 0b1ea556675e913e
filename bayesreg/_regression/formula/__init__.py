"""Formulas: a stage before the table reader, which derives columns and builds terms."""
