"""The mean response with a column set to each level, and when that is no effect."""
