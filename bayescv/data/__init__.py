"""The rows being scored: reading what users pass, and checking that it all agrees."""
