"""Models that show another model with other rows, weights or a transformed response."""
