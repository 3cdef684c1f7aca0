"""Ways to find the units whose estimate is in doubt although their Pareto k is low."""
