"""Running jobs in threads and in other processes."""
