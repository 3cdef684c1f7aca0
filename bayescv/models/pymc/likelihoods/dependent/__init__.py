"""Likelihoods whose rows depend on each other."""
