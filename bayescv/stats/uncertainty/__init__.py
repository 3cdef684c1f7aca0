"""Standard errors of scores, of their differences and of effects."""
