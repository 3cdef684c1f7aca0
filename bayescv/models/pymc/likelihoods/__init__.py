"""Reading what is scored: each kind of likelihood, and its terms row by row."""
