"""NUTS, PyMC's other step methods, BART, and mixtures of posteriors."""
