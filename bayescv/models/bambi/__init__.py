"""Bambi models: the adapter, their automatic priors, and their formulas."""
