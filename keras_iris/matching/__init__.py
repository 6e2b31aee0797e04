"""Comparison of templates, and the decision thresholds."""
