"""Draw one kind of plot on given axes."""
