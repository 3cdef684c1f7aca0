"""Which model is best, how sure that is, and which to use."""
