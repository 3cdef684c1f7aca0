"""Convergence, Monte Carlo error, and pooling the draws of related posteriors."""
