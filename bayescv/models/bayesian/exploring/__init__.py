"""Explore a posterior without a sampler: its modes, a Laplace proposal and moves."""
