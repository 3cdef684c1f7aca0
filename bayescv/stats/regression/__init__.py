"""Linear regressions in closed form."""
