"""Rows for the ids that a repair adds."""
