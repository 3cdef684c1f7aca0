"""What a comparison found, and everything that is a pure function of it."""
